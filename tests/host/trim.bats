#!/usr/bin/env bats
# `lookback trim` and `lookback export --format perf`, on a small trace.

load ../lib/common
load ../lib/perf-export

TRACED=$SOURCE_ROOT/tests/data/format-1.lbk

setup() {
	cd "$BATS_TEST_TMPDIR" || return
}

@test "without a choice the branches are all there, and trimming again changes nothing" {
	lookback trim "$TRACED" -o once.lbk
	assert_same <(lookback dump --branches "$TRACED") <(lookback dump --branches once.lbk)
	lookback trim once.lbk -o - >twice.lbk
	assert_same <(lookback dump --branches "$TRACED") <(lookback dump --branches twice.lbk)
	lookback check "$TRACED" --json | jq -e '.trimmed == null'
	lookback check twice.lbk --json | jq -e '.trimmed == {cpus: false, tasks: false, from: null, until: null}'
}

@test "a range keeps its branches and says where it was cut" {
	range=(--from -55ms --until -45ms)
	lookback trim "$TRACED" "${range[@]}" -o part.lbk
	lookback dump --branches "$TRACED" "${range[@]}" >expected
	[[ -s expected ]]
	cmp expected <(lookback dump --branches part.lbk "${range[@]}")
	run -0 lookback check part.lbk
	[[ $output == *"gap: trimmed"*"trimmed to: the code that ran, from -55 ms, until -45 ms"* ]]
}

@test "perf decodes an exported trace to the same branches" {
	assert_perf_agrees "$TRACED" 100000
	(($(grep -cE ' _start => +[0-9a-f]+ branch$' theirs) == 500))
}

@test "an export takes the place of nothing but an empty folder" {
	mkdir empty full
	touch full/precious
	lookback export "$TRACED" --format perf -o empty/
	[[ -s empty/data ]]
	run -1 lookback export "$TRACED" --format perf -o full
	[[ $output == "lookback: cannot write full: Directory not empty" ]]
	[[ $(echo full*) == full && $(ls full) == precious ]]
}

@test "a choice that holds nothing, and a damaged file, are refused and write nothing" {
	run -1 lookback trim "$TRACED" --comm nobody -o part.lbk
	[[ $output == *"holds no trace and no sample of what was chosen" ]]
	head -c -2000 "$TRACED" >cut.lbk
	run -1 lookback trim cut.lbk -o part.lbk
	[[ $output == *"is damaged, which a trimmed copy would hide"* ]]
	[[ ! -e part.lbk ]]
}

@test "wrong usage is refused" {
	run -2 lookback trim "$TRACED"
	run -2 lookback trim "$TRACED" -o part.lbk --last 1ms --from -2ms
	run -2 lookback trim "$TRACED" -o part.lbk --from 5ms --until 2ms
	[[ $output == *"times before the trigger are negative"* ]]
	run -2 lookback trim "$TRACED" -o part.lbk --until soon
}
