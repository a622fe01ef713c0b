#!/usr/bin/env bats
# A small file cannot take much memory, and lack of memory is called by its name.

load ../lib/common
load ../lib/members

TRACED=$SOURCE_ROOT/tests/data/format-1.lbk

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	"$BUILD/tests/unit/write-incident" intel_pt >small.lbk
	unpack small.lbk
}

# repeat MIB BYTES: the bytes are a Python expression.
repeat() {
	python3 -c "import sys; b = $2; sys.stdout.buffer.write(b * (($1 << 20) // len(b)))"
}

# refused WORDS [COMMAND]
refused() {
	pack >file.lbk
	# shellcheck disable=SC2086 # the words of a command
	run -1 lookback ${2:-show} file.lbk
	echo "${lines[-1]}"
	[[ ${lines[-1]} == "lookback: file.lbk: "*"$1"* ]]
}

@test "records that unpack to over 1,000 times the file are refused" {
	repeat 64 'bytes(8)' >members/cpu0/samples
	refused 'its records unpack to 64 MiB, over the limit of 1000 times its size'
	mv members/cpu0/samples members/journal
	refused 'over the limit of 1000 times its size'
}

@test "so are very many small records, and very many values in the manifest" {
	repeat 8 'b"\x09\0\0\0\0\0\x08\0"' >members/cpu0/samples
	refused 'records for a file of'
	edit_manifest -c '.unknown = [range(300000) | {}]'
	refused 'manifest.json is over the limit of 500000 values'
	repeat 17 'b" "' >members/manifest.json
	refused 'manifest.json is over the limit of 16 MiB'
}

@test "the manifest of 8,192 CPUs is within the limits" {
	# shellcheck disable=SC2016 # for jq
	edit_manifest '.cpus = [.cpus[0] + {cpu: range(8192)} | .streams = ({size: 0, wrapped: false} as $s |
		{trace: $s, events: $s, samples: $s, switches: $s, waits: $s})] |
		.warnings = [range(3 * 8192) | "a, b, c, {[\", d, e, f, g, h, i, j, k, l, m, n, o, p, q"]'
	pack >file.lbk
	lookback dump --samples file.lbk
}

@test "a trace that is held whole has a limit, which zeros do not count towards" {
	edit_manifest '.cpus[0].unfrozen = true'
	cp members/cpu0/trace trace
	repeat 96 'bytes(8)' | cat trace - >members/cpu0/trace
	pack >file.lbk
	lookback check file.lbk
	repeat 96 'b"\xfe"' | cat trace - >members/cpu0/trace
	refused 'its trace or code unpacks past the limit of 3000 times its size' check
}

@test "samples with the same 60 KiB of stack over and over are within the limits" {
	edit_manifest '.layouts.samples.sample_type = "0x2006" | .cpus[0].streams.samples.size = 0'
	python3 -c 'import struct, sys
for i in range(1500):
    sys.stdout.buffer.write(struct.pack("<IHHIIQQ", 9, 2, 61480, 7, 7, 999000000 + 997 * i, 61440) +
                            b"\xaa" * 61440 + struct.pack("<Q", 61440))' >members/cpu0/samples
	pack >file.lbk
	(($(stat -c %s members/cpu0/samples) > (16 << 20) + 1000 * $(stat -c %s file.lbk)))
	lookback check --json file.lbk | jq -e '.cpus[0].samples == 1500'
}

@test "perf.data with very many small compressed records is refused" {
	{
		printf 'PERFILE2\x10\0\0\0\0\0\0\0'
		repeat 8 'b"\x44\0\0\0\0\0\x08\0"' | zstd |
			python3 -c 'import struct, sys; z = sys.stdin.buffer.read()
sys.stdout.buffer.write(struct.pack("<IHH", 81, 0, 8 + len(z)) + z)'
	} >perf.data
	run -1 lookback show perf.data
	[[ $output == *'its compressed records are over the limit of 2 for each byte' ]]
}

# Wherever an allocation fails, the result is the same or the command fails for that reason.
survives_each_failure() {
	local site=0 status
	lookback "$@" --threads 1 >expected
	touch failed
	while rm failed 2>/dev/null; do
		status=0 site=$((site + 1))
		FAIL_SITE=$site "$BUILD/tests/unit/lookback-short-of-memory" "$@" --threads 1 >actual 2>errors || status=$?
		echo "$1, site $site: status $status: $(<errors)" >last
		if ((status == 0)); then
			cmp expected actual
		else
			[[ $status == 1 && $(<errors) == *'Cannot allocate memory' && $(<errors) != *damage* ]] &&
				! grep -aq damaged actual
		fi || { cat last && return 1; }
	done
	((site > 20))
}

@test "lack of memory is never damage, and never passes unsaid" {
	survives_each_failure show "$TRACED"
	lookback export "$TRACED" --format perf --samples -o folder
	survives_each_failure dump --samples folder --symfs folder/symfs
}
