#!/usr/bin/env bats
# A panic while the other CPU cannot be stopped, recovered from /proc/vmcore in the crash kernel.
# shellcheck disable=SC2016 # jq's variables
load ../lib/crash

@test "a CPU that never reached the crash handler is put in order by its timestamps, and marked" {
	scenario deaf_cpu
	assert_report live '[.cpus[].unfrozen] == [true, false]' '[.gaps[] | [.cpu, .cause]] == [[0, "unfrozen"]]' \
		'.warnings == ["CPU 0 did not stop at the crash, so its trace ends at its last timestamp"]' \
		'.cpus[0].branches > 1000000'
	run judge_branches live
	[[ ${lines[0]} =~ \ 1\ runs,\ 0\ wrong,\ ([0-9]+)\ short ]]
	# What follows the last PSB is less than 4 KiB of trace.
	((BASH_REMATCH[1] < 40000))
	[[ ${lines[1]} == *' 1 runs, 0 wrong, 0 short'* ]]
	assert_show live '.crash.message == "Kernel panic - not syncing: CPU 0 is deaf"'
	decode live show | grep '^cpu0 .*(did not stop)'
}
