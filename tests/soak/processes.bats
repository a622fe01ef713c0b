#!/usr/bin/env bats
# The daemon stays within its budgets however many processes and programs come and go.

load ../lib/common
load ../lib/samples
load ../lib/processes

@test "after 200,000 processes of 2,000 executables the budgets hold, nothing is pinned, and a snapshot is right" {
	weather_storm 2000 200000 $((8 * MIB)) $((16 * MIB))
	jq -e '.journal.compactions > 0 and .cache.evictions > 0' status
}

@test "a journal full of scattered mappings is compacted, and saved, within the budgets" {
	local journal_size=$((64 * MIB)) resident
	require_recording
	start_daemon --set Source=sampling --set "JournalSize=$journal_size"
	wait_until has_caught_up
	resident=$(memory_of "$DAEMON_PID" VmRSS)
	protect-storm 50000 700000
	lb status --json | jq -e '.code.journal | .compactions > 0 and .resets == 0'
	check_memory "$resident" $((2 * journal_size))
	lookback check "$(lb snapshot)"
	check_memory "$resident" $((6 * journal_size))
}
