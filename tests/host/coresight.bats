#!/usr/bin/env bats
# Trace that is encoded here for an arm64 program of our own, whose true path qemu-user gives.

load ../lib/common
load ../lib/arm

setup() {
	make_arm_program "$BATS_FILE_TMPDIR"
	cd "$BATS_TEST_TMPDIR" || return
}

# assert_whole_path FILE [ARG...]
assert_whole_path() {
	decoded_path "$@" | cmp - "$ARM/path"
	lookback check --json "$@" | jq -e '.errors == 0 and .gaps == []'
}

# The instructions in the ranges that OpenCSD's own tool lists.
listed_path() {
	trc_pkt_lister -ss_dir "$1" -decode_only -logstdout | python3 -c '
import re, sys
for start, end in re.findall(r"INSTR_RANGE.exec range=(\w+):.(\w+)", sys.stdin.read()):
    print(*(f"{at:x}" for at in range(int(start, 16), int(end, 16), 4)), sep="\n")'
}

@test "ETMv4 and ETE decode to the true path with and without timestamps, and trc_pkt_lister agrees" {
	for options in '' --timestamps --ete '--ete --timestamps'; do
		read -ra words <<<"$options"
		encode_etm perf trace.data "${words[@]}"
		assert_whole_path trace.data
		rm -rf listed
		encode_etm lister listed "${words[@]}"
		listed_path listed | cmp - "$ARM/path"
	done
}

@test "a sink without frames, and a shared one with fixed or dynamic trace ids, give each CPU its own" {
	encode_etm perf raw.data --ete --raw 0
	assert_whole_path raw.data
	encode_etm perf fixed.data --ids 16,18
	encode_etm perf dynamic.data --ids 18,5 --hw-ids
	for file in fixed.data dynamic.data; do
		assert_whole_path "$file" --cpu 0
		assert_whole_path "$file" --cpu 1
		[[ $(lookback dump --instructions "$file" | awk '/ arm-program\// { print $1, $4 }' | sort -u) == \
			$'[000] arm-program/4242\n[001] arm-program/4243' ]]
	done
}

@test "a seek gives the same flow again, though OpenCSD must start over" {
	[[ -x $BUILD/tests/unit/test-flow-seek ]] || skip "built without libipt"
	encode_etm perf trace.data --timestamps
	"$BUILD/tests/unit/test-flow-seek" trace.data
}

@test "every CPU of a shared sink decodes, though only one has records" {
	encode_etm perf trace.data --ids 16,18,20,22,24,26 --quiet-cpus
	for cpu in {0..5}; do
		assert_whole_path trace.data --cpu "$cpu"
	done
}

@test "where a unit leaves out the thread ids that it was asked for, the switches tell the task" {
	for options in --timestamps '--ete --timestamps' '--per-thread --timestamps'; do
		read -ra words <<<"$options"
		encode_etm perf trace.data --no-threads "${words[@]}"
		assert_whole_path trace.data
	done
}

@test "a thread's trace without timestamps decodes beside a side event that has them" {
	encode_etm perf thread.data --per-thread
	assert_whole_path thread.data
	lookback check thread.data | grep 'warning: the trace has no timestamps'
	lookback tree --json thread.data | jq -se 'map(select(.type == "call").duration) | unique == [null]'
	lookback calls --json thread.data | jq -e '.functions | map(.total) | unique == [null]'
	encode_etm perf timed.data --per-thread --timestamps
	assert_whole_path timed.data
}

@test "timestamps date the flow" {
	encode_etm perf trace.data --timestamps
	lookback check --json trace.data | jq -e '.warnings == []'
	# They count instructions, and one comes with each return.
	lookback dump --instructions trace.data | awk '$4 != "=>" { time = $2 * 1e9; n++ } n == 100 { first = time }
		n >= 100 && (time - first - (n - 100)) ^ 2 > 50 ^ 2 { print "off:", n, $0; exit 1 } END { exit n < 10000 }'
}

@test "a wrapped sink decodes from its first alignment packet to its end" {
	encode_etm perf wrapped.data --ids 16,18 --wrapped 8192
	assert_end_of_path 1000 wrapped.data --cpu 0
	assert_end_of_path 1000 wrapped.data --cpu 1
	lookback check --json wrapped.data | jq -e '.errors == 0 and all(.cpus[]; .wrapped and .first_sync < 600)'
}

@test "the views know Arm's calls, system calls and instructions" {
	encode_etm perf trace.data --timestamps
	lookback calls --json trace.data >counts
	jq -e '[.functions[] | {(.function): .calls}] | add |
		.one_round == 600 and .descend == 1500 and .step_odd + .step_even == 600 and .last_words == 1' counts
	lookback tree trace.data | grep -c one_round
	lookback show trace.data | grep coresight
	lookback timeline trace.data
	lookback calls --syscalls --json trace.data | jq -e '.syscalls | length >= 6'
	lookback dump --instructions trace.data | grep -c '_start+0x[0-9a-f]*  svc #0'
	lookback dump --packets trace.data | grep -c I_ASYNC
	lookback export --format svg -o trace.svg trace.data
	xmllint --noout trace.svg
	run -1 lookback export --format perf -o for-perf trace.data
	[[ $output == *'CoreSight trace cannot be written for perf'* ]]
}

@test "a trimmed file stands alone, with one CPU of a shared sink" {
	encode_etm perf both.data --ids 16,18
	lookback trim both.data --cpu 0 -o one.lbk
	assert_whole_path one.lbk
}

@test "where code changed, timestamps choose its version, and without them it is a gap" {
	aarch64-linux-gnu-gcc -O2 -static -nostdlib -no-pie -o other "$SOURCE_ROOT/tests/data/arm-program.c"
	encode_etm perf timed.data --timestamps --remapped other 1000000
	assert_whole_path timed.data
	encode_etm perf untimed.data --remapped other 1000000
	lookback check --json untimed.data | jq -e '.instructions == 0 and ([.gaps[].cause] | unique) == ["undated"]'
}

@test "without timestamps, a program that was replaced by an exec before the sink stopped still decodes" {
	encode_etm perf exec.data --exec
	assert_whole_path exec.data
	lookback dump --instructions exec.data | grep -c ' last_words+0x0 '
	lookback trim exec.data -o exec.lbk
	assert_whole_path exec.lbk
}

# findings BYTES [OPTION...]: what `check` says of a trace of these bytes, given as a format for printf.
findings() {
	# shellcheck disable=SC2059
	printf "$1" >bytes
	encode_etm perf odd.data --bytes bytes "${@:2}"
	lookback check odd.data
}

@test "bytes that yield nothing always get a reason" {
	sync='\0\0\0\0\0\0\0\0\0\0\0\x80\x01\x01\0'
	findings '\xf7\xf7\xf6\xf7\xf7\xf7\xf6\xf7' --raw 0 | grep 'gap: no-sync'
	findings "$sync" --raw 0 | grep 'gap: no-flow'
	findings '\x61\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0' | grep '14 bytes .* trace id is that of no recorded CPU'
	findings '\0\2\0\0\0\0\0\0\0\0\0\0\0\0\0\0' | grep '16 bytes .* frames name no trace unit'
	run -1 findings "$sync\x04\0\x07\xf7" --raw 0
	[[ $output == *'error: bad-packet'* ]]
	encode_etm perf trace.data
	mv "$ARM/arm-program" away
	run lookback check trace.data
	mv away "$ARM/arm-program"
	[[ $output == *'gap: no-code'*arm-program* ]]
}

@test "damaged trace never crashes the decoder" {
	encode_etm sink frames --ids 16,18 --timestamps
	RANDOM=1
	for round in {1..6}; do
		for _ in {1..30}; do
			printf '%b' "\\x$(printf %x $((RANDOM % 256)))" | dd of=frames bs=1 seek="$RANDOM" conv=notrunc status=none
		done
		encode_etm perf damaged.data --ids 16,18 --timestamps --bytes frames
		run lookback show damaged.data
		echo "round $round: $status"
		((status <= 1))
	done
}
