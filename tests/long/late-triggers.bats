#!/usr/bin/env bats
# Triggers that come long after their cause began.
# shellcheck disable=SC2016 # $stack is jq's

load ../lib/vm
load ../lib/triggers

# The trace of CPU 1 has lapped, and starts less than a second before the trigger.
assert_lapped() {
	assert_report "$1" '.cpus[1] | .wrapped and .trace_window.from > -1e9'
}

@test "every trigger is armed" {
	scenario late
	jq -e '[.triggers[].state] | unique == ["armed", "off"]' status.json
}

@test "a soft lockup and CPU pressure are in the samples, though the trace has lapped" {
	scenario late
	assert_lapped lockup
	assert_shown lockup/snapshot.lbk '.trigger.detail | test("soft lockup - CPU#1")'
	(($(decode lockup dump --samples --cpu 1 | grep -c trouble_spin) > 50))
	assert_lapped pressure
	assert_shown pressure/snapshot.lbk '.trigger.detail | startswith("cpu pressure: some tasks of hogs")'
	(($(decode pressure dump --samples --cpu 1 --last 2s | grep -c hog_cpu) > 50))
}

@test "a hung task's blocked stack is in the file, though the trace has lapped" {
	scenario late
	assert_lapped hung-task
	assert_shown hung-task/snapshot.lbk '.trigger.detail | test("^sh/[0-9]+ is hung")' \
		'.trigger.cause.task.comm == "sh" and ($stack | index("trouble_sleep"))' \
		'.trigger.log | test("msleep(.|\n)*trouble_sleep(.|\n)*trouble_caller")'
	decode hung-task show | grep -F trouble_sleep
}
