#!/usr/bin/env bats
# Each file holds the starts of the trace on CPUs 0 and 1, and then those that would have had no thread ids.
load ../lib/vm

@test "the trace starts and resumes with thread ids on a CPU that a container keeps busy" {
	scenario containers
	[[ $(<busy.starts) == '3,3 0,0' ]]
}

@test "it resumes too where a real-time task never gives up the CPU" {
	scenario containers
	[[ $(<real-time.starts) == '4,4 '* ]]
	assert_report third 'all(.cpus[]; .unfrozen | not)'
}
