#!/usr/bin/env bats
# CPU 1 is nohz_full, and runs one task.
load ../lib/vm

@test "a nohz_full CPU gets no timer interrupts from the recorder, and none of its threads" {
	scenario tickless
	grep . ./*.ticks
	(($(<alone.ticks) < 50 && $(<default.ticks) < 50))
	[[ $(<affinity) == $'Cpus_allowed_list:\t0' ]]
}

@test "its task is still known, and the file does not claim that it was sampled" {
	scenario tickless
	assert_report default '.cpus[0].samples > 0' '.cpus[1] | .samples == 0 and .sample_window == null' \
		'.complete == false and any(.holes[]; [.kind, .cause, .cpu] == ["samples", "tickless", 1])' \
		'any(.warnings[]; startswith("no samples are taken on 1 of 2 CPUs"))'
	decode default show --json | jq -e '.cpus[1].task.comm == "incident"'
	jq -e 'all(.cpus[]; .state == "recording")' status.json
}

@test "it is sampled if CPUs= names it" {
	scenario tickless
	(($(<named.ticks) > 100))
	assert_report named '.cpus[1].samples > 100' 'all(.warnings[]; contains("nohz_full") | not)'
}
