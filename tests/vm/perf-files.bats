#!/usr/bin/env bats
# Recordings that stock perf made in the emulated machine, decoded by Lookback and by perf.
load ../lib/vm

# Prints the time of the newest record, and the length of an MTC period, both in nanoseconds.
clock_of() {
	local config
	config=$(perf evlist -f -v -i "$1" | grep -m 1 -oP '^intel_pt.* config: \K0x[0-9a-f]+')
	perf script -f -i "$1" -D --itrace=e 2>/dev/null | awk -v period=$((1 << (config >> 14 & 15))) '
		/^[0-9]+ [0-9]+ 0x.*PERF_RECORD/ && $2 > end { end = $2 }
		/^  Time Shift/ { shift = $3 }
		/^  Time Mul/ { mult = $3 }
		/^  TSC:CTC numerator/ { period *= $3 }
		/^  TSC:CTC denominator/ { period /= $3 }
		END { printf "%.0f %d\n", end, period * mult / 2 ^ shift }'
}

# same_branches FILE LEAST: line for line the same CPU, ends and thread, and nearly the same time.
same_branches() {
	local end period
	read -r end period < <(clock_of "$1")
	((period > 0))
	perf script -f -i "$1" --itrace=be --ns -F tid,cpu,time,ip,addr | LC_ALL=C sort -s -b -k 2,2 >"$BATS_TEST_TMPDIR/perf"
	lookback dump --branches "$1" | cut -d ' ' -f 1-7 >"$BATS_TEST_TMPDIR/ours"
	paste "$BATS_TEST_TMPDIR"/{perf,ours} | awk -v end="$end" -v period="$period" -v least="$2" '
		{ late = end + $8 * 1e9 - $3 * 1e9; tid = sub(/.*\//, "", $12) ? $12 : -1 }
		NF != 12 || $2 != $7 || $4 "" != $9 "" || $6 "" != $11 "" || $1 != tid || late > period || -late > period {
			if (++wrong <= 5) print "line " NR ", " late " ns later: " $0
		}
		END { print NR " branches, " wrong + 0 " differ"; exit wrong || NR < least }'
}

@test "snapshots of each CPU with --kcore: perf's branches, threads and times" {
	scenario_of machine perf
	same_branches data 100000
	lookback check --json data | jq -e '.gaps == [] and .warnings == []'
	lookback dump --branches data | grep -q ' => __schedule+0x0$'
}

# perf gives such a trace neither times nor CPUs.
@test "the streamed trace of one thread: perf's branches and thread" {
	scenario_of machine perf
	cp per-thread.data "$BATS_TEST_TMPDIR"
	cd "$BATS_TEST_TMPDIR"
	perf script -f -i per-thread.data --itrace=be -F tid,ip,addr | awk '{ print $1, $2, $4 }' >theirs
	lookback dump --branches --symfs / per-thread.data | awk '{ sub(/.*\//, "", $6); print $6, $3, $5 }' >ours
	(($(wc -l <ours) > 10000))
	cmp theirs ours
	lookback check --json --symfs / per-thread.data | jq -e '.gaps == [] and (.warnings[0] | test("is no CPU: it is thread"))'
}
