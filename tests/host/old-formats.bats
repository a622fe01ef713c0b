#!/usr/bin/env bats
# A snapshot of every format version opens whole.
load ../lib/common

# assert_whole VERSION DATE
assert_whole() {
	local file=$SOURCE_ROOT/tests/data/format-$1.lbk
	tar -xOf "$file" manifest.json | jq -e ".version == $1"
	lookback check "$file" --json |
		jq -e '[.instructions, .branches, .samples, .errors, .gaps, .damage] == [510008, 102499, 3, 0, [], []]'
	[[ $(lookback dump "$file" --branches | grep -c 'sample-program/130 call branch+.* => leaf+0x0$') == 1000 ]]
	lookback show "$file" | grep "^sample $2 .* sample-program/130 exited with status 0  intel_pt$"
}

@test "format 1 has every branch, sample and name" {
	assert_whole 1 2026-12-25
}

@test "format 2 has every branch, sample and name" {
	assert_whole 2 2026-12-30
}

@test "a file of format 1 without a trace has every sample and name" {
	local file=$SOURCE_ROOT/tests/data/format-1-sampled.lbk
	tar -xOf "$file" manifest.json | jq -e '.version == 1 and .recorder.source == "sampling"'
	lookback check "$file" --json |
		jq -e '[.instructions, .branches, .samples, .errors, .gaps, .damage] == [0, 0, 8, 0, [], []]'
	lookback dump "$file" --samples --json | jq -se 'all(.task.comm == "sample-program") and
		(map(.stack[0].symbol) | group_by(.) | map([.[0], length])) == [["_start", 1], ["branch", 1], ["leaf", 6]]'
}

@test "a command that has exited is shown with its end, and where it last was" {
	lookback show --json "$SOURCE_ROOT/tests/data/format-1.lbk" | jq -e '.cpus[1] |
		.task.comm == "sample-program" and .since < .traced.time and .traced.time < .exited and .exited < 0 and
		(.call_stack.calls | map(.function)) == ["[kernel]", "_start"]'
}
