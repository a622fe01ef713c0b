#!/usr/bin/env bats
# A crash right after the daemon has started with an empty cache.

load ../lib/vm
load ../lib/triggers

@test "a program that crashes while the daemon is still copying has its code, and so has the kernel" {
	scenario crash
	jq -e '.code | .copying.pending > 0 or .reading_kernel' status.json
	assert_report process-crash 'all(.gaps[]; .object // "" | endswith("/incident") | not)'
	assert_faulting_store process-crash/snapshot.lbk
	assert_open_calls process-crash doomed_caller faulting_store asm_exc_page_fault
}
