#!/usr/bin/env bats
# The real perf core, with a module in place of CoreSight's driver and hardware.
load ../lib/vm
load ../lib/arm

ARM=$VM_RESULTS/coresight-streams

assert_whole_paths() {
	assert_report "$1" '.gaps == []' '.cpus | length == 2'
	decoded_path "$1/snapshot.lbk" --cpu 0 | cmp - "$ARM/path"
	decoded_path "$1/snapshot.lbk" --cpu 1 | cmp - "$ARM/path"
}

@test "a shared sink gives both CPUs' trace, whichever ring it lands in" {
	scenario shared_sink
	assert_whole_paths whole
	decode whole dump --instructions --cpu 1 | grep -c ' foreign-code/4243 last_words+0x0 '
}

@test "Source=auto takes CoreSight, and the file has the units' registers and the kernel's text" {
	scenario shared_sink
	jq -e '.source == "coresight" and (.crash_loses[0] | startswith("the trace"))' status.json
	jq -e '.source == "coresight"' doctor.json
	tar -xOf whole/snapshot.lbk manifest.json | jq -e '[.coresight[] | [.trace_id, .trcconfigr, .trcidr1]] ==
		[[16, "0x840", "0x4100f421"], [18, "0x840", "0x4100f421"]]'
	tar -tvf whole/snapshot.lbk | awk '$6 ~ /^code\// && $3 > 10000000 { found = 1 } END { exit !found }'
	grep 'Sink=tmc_etf9 is not among' no-such-sink.log
}

@test "a shared sink that wrapped its ring decodes to its last instruction" {
	scenario shared_sink
	assert_report wrapped 'any(.cpus[]; .wrapped)'
	for cpu in 0 1; do
		decoded_path wrapped/snapshot.lbk --cpu "$cpu" | tail -n "$(wc -l <"$ARM/path")" | cmp - "$ARM/path"
	done
}

@test "sinks of one CPU each decode without frames, across the wrap of their rings" {
	scenario own_sinks
	assert_report wrapped 'all(.cpus[]; .wrapped and .trace_bytes == 16384)' '[.gaps[].cause] == ["lost-trace", "lost-trace"]'
	for cpu in 0 1; do
		decoded_path wrapped/snapshot.lbk --cpu "$cpu" >"$BATS_TEST_TMPDIR/ran"
		(($(wc -l <"$BATS_TEST_TMPDIR/ran") > 10000))
		tail -n 1000 "$ARM/path" | cmp - <(tail -n 1000 "$BATS_TEST_TMPDIR/ran")
	done
}

@test "trace ids that the kernel chose are kept" {
	scenario dynamic_ids
	assert_whole_paths whole
}

@test "a TRBE whose errata rule out overwriting is refused, and another sink of that machine is not" {
	scenario dynamic_ids
	[[ $(<own-sinks.status) == 1 ]]
	grep 'the TRBE of CPU 0 has errata' own-sinks.log
	assert_report whole '.branches > 0'
}
