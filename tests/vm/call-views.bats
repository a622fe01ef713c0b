#!/usr/bin/env bats
# `tree` and `calls` on a busy machine's trace of user and kernel code, each held against the other.
load ../lib/vm

setup() {
	scenario_of exact five_snapshots
}

# calls_in_tree TEXT: the tree's calls whose line holds the text, as one list. The tree is printed once.
calls_in_tree() {
	local kept=$BATS_FILE_TMPDIR/tree
	[[ -e $kept ]] || decode 3 tree --json | grep -F -e '"pipe_write"' -e '"mixed_round"' -e '"syscall"' >"$kept"
	grep -F "$1" "$kept" | jq -sc .
}

@test "a function's count and distribution are those of its calls in the tree" {
	calls_in_tree '"function":"pipe_write"' >"$BATS_TEST_TMPDIR/tree"
	decode 3 calls pipe_write --json | jq -e --slurpfile tree "$BATS_TEST_TMPDIR/tree" '
		($tree[0] | map(select(.flags - ["tail"] == []).duration) | sort) as $whole |
		.calls > 0 and .calls == ($whole | length) and .calls + .cut == ($tree[0] | length) and
		.min == $whole[0] and .p50 == $whole[(.calls / 2 | ceil) - 1] and .max == $whole[-1] and
		(.slowest | .duration == .own + .off_cpu + .interrupted + .idle)'
}

@test "a function's total is the own time of its calls in the tree" {
	own=$(calls_in_tree '"function":"mixed_round"' | jq 'map(.duration - .off_cpu - .interrupted - .idle) | add')
	decode 3 calls --json | jq -e --argjson own "$own" '.functions |
		all(.[]; .self <= .total) and any(.[]; .function == "mixed_round" and .total == $own and $own > 0)'
}

@test "the slowest call's name gives that call and nothing else, in tree, dump and export" {
	set -o pipefail
	slowest=$(decode 3 calls mixed_round --json | jq .slowest)
	name=$(jq -r .call <<<"$slowest")
	decode 3 tree --call "$name" --json | jq -se --argjson call "$slowest" 'all(.task.tid == $call.task.tid) and
		map(select(.type == "call" and .depth == 0) | [.function, .start, .duration]) ==
		[["mixed_round", $call.start, $call.duration]]'
	decode 3 dump --branches --call "$name" --json | jq -se --argjson call "$slowest" '
		[first | .kind, .to.symbol, .time] == ["call", "mixed_round", $call.start] and
		[last | .kind, .from.symbol, .time] == ["return", "mixed_round", $call.start + $call.duration] and
		all(.task.tid == $call.task.tid) and
		(map(select(.kind == "call" and .to.symbol == "mixed_round")) | length) == 1'
	decode 3 export --format folded --call "$name" -o - >"$BATS_TEST_TMPDIR/folded"
	run -1 grep -v '^mixed-work;mixed_round[; ]' "$BATS_TEST_TMPDIR/folded"
	(($(awk '{ sum += $NF } END { print sum }' "$BATS_TEST_TMPDIR/folded") == $(jq '.own + .interrupted' <<<"$slowest")))
}

@test "the slowest system calls are the tree's, longest first" {
	calls_in_tree '"kind":"syscall"' >"$BATS_TEST_TMPDIR/tree"
	decode 3 calls --syscalls --json | jq -e --slurpfile tree "$BATS_TEST_TMPDIR/tree" '.syscalls |
		map(.duration) == ($tree[0] | map(.duration) | sort | reverse) and
		any(.[]; .syscall == "write" and .task.comm == "mixed-work" and .mostly_in == "pipe_write")'
}

@test "the samples before the trace show the workload and its system calls" {
	decode 3 calls --samples --comm mixed-work --json mixed_round | jq -e '
		.from == "samples" and .samples > 0 and .threads == [{comm: "mixed-work", samples, share, estimate}]'
	decode 3 calls --samples --syscalls --json | jq -e '.busy_samples as $busy | .syscalls |
		any(.[]; .syscall == "execve") and (map(.samples) | add) <= $busy and length == (unique_by(.syscall) | length)'
}

# With so many CPUs the events are packed, and the lines go to a temporary file.
@test "the first two of eighteen CPUs look as they do alone, and the tree has nine times the lines" {
	local wide=$BATS_TEST_TMPDIR/wide.lbk alone all
	set -o pipefail
	"$BUILD/tests/bench/widen" 9 <3/snapshot.lbk >"$wide"
	assert_same <(decode 3 tree) <(lookback tree --cpu 0,1 "$wide")
	assert_same <(decode 3 show --json | jq .cpus) <(lookback show --json --cpu 0,1 "$wide" | jq .cpus)
	alone=$(decode 3 tree | grep -c .)
	all=$(lookback tree "$wide" | grep -c .)
	((alone > 100000 && all == 9 * alone))
}
