#!/usr/bin/env bats
# Hotplug, a PMU that others want, KVM, and a disk that hangs.

load ../lib/vm
load ../lib/triggers

# manifest SNAPSHOT FILTER
manifest() {
	tar -xOf "$1/snapshot.lbk" manifest.json | jq -ec "$2"
}

@test "it starts with a CPU offline, and follows CPUs that come and go" {
	scenario hotplug
	assert_report alone '[.cpus[].cpu] == [0]'
	assert_full_rings joined '.gaps == []'
	assert_report left '[.cpus[].cpu] == [0]' '.complete == false and any(.holes[]; [.kind, .cause, .cpu] == ["switches", "hotplug", null])'
	assert_report joined '.complete == false and any(.holes[]; [.kind, .cause, .cpu] == ["samples", "hotplug", 1])'
	assert_same <(manifest alone '.cpus[0].started_at') <(manifest bounced '.cpus[0].started_at')
}

@test "a CPU that went and came between two looks is recorded again" {
	scenario hotplug
	assert_full_rings bounced '.gaps == []'
	decode bounced dump --samples --cpu 1 --comm newcomer | grep -q 'main'
}

@test "while a command can run on a CPU that came after it, its names are unknown" {
	scenario command_hotplug
	assert_report blind '.complete == false' 'any(.holes[]; .kind == "names" and .cause == "lost" and .until >= 0)'
	decode seeing dump --samples --last 50ms | grep -q hot_function
}

@test "with the PMU taken it samples, says so, and takes over when the other leaves" {
	scenario taken
	jq -e '.recording and .waiting_for_pmu and .source == "sampling"' waiting.json
	grep 'another program is using the intel_pt PMU' waiting.txt
	assert_report waiting '.samples > 0' '.complete == false and any(.holes[]; [.kind, .cause] == ["trace", "pmu-busy"])'
	jq -e '.waiting_for_pmu == false' after.json
	assert_full_rings after '.gaps == []'
	[[ $(manifest waiting '.cpus[0].streams.samples.size') -lt $(manifest after '.cpus[0].streams.samples.size') ]]
}

@test "pause leaves the PMU to perf, and resume waits for its turn" {
	scenario taken
	grep -i busy refused
	jq -e '.paused and .source == "sampling" and (.waiting_for_pmu | not)' paused.json
	jq -e '(.paused | not) and .waiting_for_pmu' resumed.json
	assert_full_rings resumed '.gaps == []'
}

@test "a pause costs the trace and the word complete, but no sample and no switch" {
	local opened='[.cpus[].streams | .samples.from, .switches.from]'
	scenario paused
	assert_report paused '.complete == false and any(.holes[]; [.kind, .cause] == ["trace", "paused"])'
	assert_same <(manifest before "$opened") <(manifest resumed "$opened")
}

@test "a trace that never starts shows in status, and is a named gap" {
	scenario kvm
	jq -e '[.cpus[].state] == ["recording", "stalled"]' blank.json
	assert_report blank '[.gaps[] | select(.cpu == 1).cause] == ["kvm"]'
}

@test "trace that KVM stopped is a named gap, in the middle or at the end, and shows in status" {
	scenario kvm
	jq -e '[.cpus[] | [.state, .trace_interruptions]] == [["recording", 0], ["recording", 0]]' before.json
	assert_report middle '[.gaps[] | [.cpu, .cause]] == [[1, "kvm"]]'
	assert_report end '[.gaps[] | select(.cpu == 1).cause] == ["kvm", "paused", "kvm"]'
	jq -e '[.cpus[].trace_interruptions] == [0, 2]' after.json
	grep 'KVM has stopped the trace of CPU 1' after.txt
}

@test "a hung disk leaves recording, status and the watchdog alive, and loses no request" {
	scenario hung_disk
	jq -e '.recording and all(.cpus[]; .state == "recording") and .snapshots.taken == 0' hung.json
	grep -- '-request.lbk$' answer
	assert_full_rings after
}

@test "a crash while another snapshot waits for its disk has its faulting instruction in its own trace" {
	scenario crash_behind_hung_disk
	jq -e '.snapshots | .taken == 0 and .under_way.freeze == 0' hung.json
	assert_report crash 'all(.warnings[]; test(" late: ") | not)'
	assert_faulting_store crash/snapshot.lbk
	assert_open_calls crash doomed_caller faulting_store asm_exc_page_fault
}
