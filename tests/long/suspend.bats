#!/usr/bin/env bats
# A suspend to memory, which takes the other CPUs offline, clears the trace units and restarts the TSC.
load ../lib/crash

# assert_dated SNAPSHOT NAME SLACK DUMP_ARG...: both CPUs ran NAME, and all that is listed of it lies between
# the wall times that the guest noted, give or take SLACK seconds. The kernel's branches do not count: a task
# that exits runs on after its parent has been told.
assert_dated() {
	local manifest
	manifest=$(tar -xOf "$1/snapshot.lbk" manifest.json)
	decode "$1" dump --comm "$2" "${@:4}" | awk '/^\[/ && $3 !~ /^ffff/ { if (!($1 in last)) print $1, $2; last[$1] = $2 }
		END { for (cpu in last) print cpu, last[cpu] }' |
		jq -R 'split(" ") | [(.[0][1:-1] | tonumber), (.[1] | ltrimstr("+") | tonumber * 1e9)]' |
		jq -se --argjson manifest "$manifest" --argjson noted "$(<"$2.json")" --argjson slack "$3" '
		def wall: . as $time | ($manifest.trigger | {time, wall_time} | map_values(tonumber)) as $trigger
			| [$manifest.suspends[]? | map_values(tonumber) | select(.time > $trigger.time + $time).duration]
			| ($trigger.wall_time + $time - (add // 0)) / 1e9;
		{cpus: map(.[0]) | unique, first: (map(.[1]) | min | wall), last: (map(.[1]) | max | wall), $noted}
		| debug | .cpus == [0, 1] and .first >= $noted[0] - $slack and .last <= $noted[1] + $slack'
}

@test "after a suspend, all CPUs are traced exactly" {
	scenario sleep
	jq -e '[.cpus[].state] == ["recording", "recording"]' status.json
	assert_full_rings after
	judge_branches after
}

@test "samples and trace have the right times on both sides of a suspend" {
	scenario sleep
	assert_dated before before 0.02 --branches
	assert_dated after before 0.1 --samples
	assert_dated after after 0.02 --samples
	assert_dated after after 0.02 --branches
}

@test "a suspend is a hole, and its length is told" {
	scenario sleep
	assert_report before 'all(.holes[]; .cause != "suspend")' '.suspends == []'
	assert_report after '.complete | not' 'any(.holes[]; .cause == "suspend" and .kind == "switches")' \
		'.suspends | length == 1 and .[0].duration > 2e9'
	decode after show | grep '^suspended: for '
}

@test "a suspend that is given up once the CPUs are offline is noticed too" {
	scenario sleep
	assert_full_rings aborted '.suspends | length == 1'
	assert_dated aborted aborted 0.02 --samples
	assert_dated aborted aborted 0.02 --branches
}

@test "a crash dump has the right times on both sides of a suspend" {
	scenario sleep
	recover compressed --cache sampler-cache --pid "$(<sampler.pid)"
	assert_report "$RECOVERED" '.complete | not' 'any(.holes[]; .cause == "suspend")'
	assert_dated "$RECOVERED" before 0.1 --samples
	assert_dated "$RECOVERED" after 0.1 --samples
	assert_dated "$RECOVERED" last 0.1 --samples
}

@test "a crash dump claims nothing after a suspend that the recorder had yet to notice" {
	scenario sleep
	recover compressed --cache cache --pid "$(<tracer.pid)"
	assert_report "$RECOVERED" '.complete | not' '.suspends | length == 2'
	# The dump dates the crash to the second.
	assert_dated "$RECOVERED" aborted 1 --samples
	decode "$RECOVERED" timeline --json | jq -e 'any(.tasks[]; .task.comm == "aborted")
		and all(.tasks[]; .task.comm != "last")'
}
