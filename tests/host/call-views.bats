#!/usr/bin/env bats
# `tree` and `calls` on the kept snapshot, in which _start calls branch 500 times, which calls leaf twice.
# shellcheck disable=SC2154 # run sets stderr

load ../lib/common

setup() {
	FILE=$SOURCE_ROOT/tests/data/format-1.lbk
	cd "$BATS_TEST_TMPDIR" || return
}

@test "tree nests every call" {
	run -0 jq -sc 'map(select(.kind == "function") | [.depth, .function]) | group_by(.) | map(.[0] + [length])' \
		<(lookback tree --json "$FILE")
	[[ $output == '[[0,"_start",1],[1,"branch",500],[2,"leaf",1000]]' ]]
}

@test "--depth cuts the tree" {
	run -0 lookback tree --depth 2 "$FILE"
	[[ $(grep -c ' branch' <<<"$output") == 500 && $output != *leaf* ]]
	run -2 lookback tree --depth 0 "$FILE"
}

@test "the table's times add up" {
	# The program exits 34 ms before the trigger, and does not wait after that.
	exiting=$(lookback tree --json "$FILE" | jq -se '.[-1] | select(.kind == "syscall" and .off_cpu == 0).duration')
	lookback calls --json "$FILE" | jq -e --argjson exiting "$exiting" '.functions | INDEX(.function) |
		.leaf.calls == 1000 and .branch.calls == 500 and ._start.cut == 1 and .leaf.total == .leaf.self and
		.branch.total == .branch.self + .leaf.total and ._start.total == ._start.self + .branch.total + $exiting'
}

@test "the slowest call is the tree's longest, and the kernel's time is its cause" {
	longest=$(lookback tree --json "$FILE" | jq -sc 'map(select(.function == "branch")) | max_by(.duration)')
	lookback calls --json "$FILE" branch | jq -e --argjson longest "$longest" '
		.calls == 500 and .max == $longest.duration and .slowest.start == $longest.start and
		(.slowest.causes[0] | .kind == "interrupt" and .path == ["leaf"] and .extra == $longest.interrupted)'
}

@test "one argument is FUNCTION unless it is a file, or looks like one" {
	cp "$FILE" leaf
	run -0 lookback calls leaf
	[[ ${lines[0]} == *" calls of "*" functions, "* ]]
	run -0 lookback calls leaf leaf
	[[ ${lines[0]} == "1000 calls  min "* ]]
	run -1 lookback calls --socket "$PWD/no-daemon" branch
	[[ $output == *no-daemon* ]]
	run -1 lookback calls missing.lbk
	[[ $output == *"missing.lbk"*"No such file"* ]]
	run -2 lookback calls leaf leaf leaf
}

@test "samples give estimates, and say so" {
	local heading='estimates from 3 busy samples at 499 Hz, -383 ms to 1.58 ms: CPU time only, and no single calls'
	run -0 lookback calls --samples "$FILE"
	[[ ${lines[0]} == "$heading" && ${lines[2]} == ' ~6.01 ms 100.0%  ~6.01 ms 100.0%  leaf' ]]
	run -0 lookback calls --samples "$FILE" leaf
	[[ ${lines[0]} == "$heading" && ${lines[1]} == '3 samples  total ~6.01 ms (100.0%)  self ~6.01 ms (100.0%)' ]]
	run -0 lookback tree --samples "$FILE"
	[[ ${lines[0]} == "$heading" && ${lines[1]} == sample-program && ${lines[-1]} == ' ~6.01 ms 100.0%  '*' leaf' ]]
	run -0 lookback calls --samples --syscalls "$FILE"
	[[ ${lines[1]} == 'the kernel was not sampled, so the time in system calls is not known' ]]
	lookback calls --samples --syscalls --json "$FILE" | jq -e '.kernel_sampled == false'
	run -1 lookback calls --samples "$FILE" lea
	[[ $output == 'lookback: no sample shows lea; did you mean leaf?' ]]
}

first_line_of_tree() (
	set -o pipefail
	lookback tree --json "$FILE" | head -n 1
)

@test "a closed pipe ends the tree quietly" {
	run -0 first_line_of_tree
	[[ ${#lines[@]} == 1 ]]
}
