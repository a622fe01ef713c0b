#!/usr/bin/env bats
# show and timeline on kernel traces.
load ../lib/vm

@test "a CPU that was running has a stack at the trigger, and one that the recorder took says from whom" {
	scenario_of exact five_snapshots
	decode 3 show --json | jq .cpus >"$BATS_TEST_TMPDIR/cpus"
	jq -e 'any(.recorder) and all(.[]; .task.tid <= 0 or (.call_stack.calls | length) > 0)' "$BATS_TEST_TMPDIR/cpus"
	# Its stack ends where it was switched out, unless that was before its CPU's trace began.
	jq -e 'all(.[] | select(.before and .before.until > .trace_window.from + 1000000);
		.before.until <= 0 and any(.before.call_stack.calls[]; .function == "__schedule"))' "$BATS_TEST_TMPDIR/cpus"
}

@test "the timeline reaches back before the trace, and has the timer's interrupts within it" {
	scenario_of exact five_snapshots
	decode 3 timeline --json >"$BATS_TEST_TMPDIR/json"
	jq -e 'all(.cpus[]; .switch_window.from < .trace_window.from and
		(.runs | . as $runs | all(range(1; length); $runs[. - 1].until <= $runs[.].from)) and
		(.trace_window.from as $from | all(.interrupts[]; .start >= $from and .start < 0)))' "$BATS_TEST_TMPDIR/json"
	jq -e 'any(.tasks[]; .task.comm == "mixed-work") and any(.interrupts[]; .name == "timer interrupt")' \
		"$BATS_TEST_TMPDIR/json"
}

@test "in a cgroup's recording, no task outside it is said to have run on" {
	scenario_of scopes cgroup
	decode full timeline --json | jq -e 'any(.tasks[]; .task.comm == "mixed-work") and
		all(.tasks[].task; .tid > 0 and (.comm // "" | test("^(kworker|rcu_|lookback|hot-loop)") | not))'
}
