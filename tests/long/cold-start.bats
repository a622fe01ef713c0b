#!/usr/bin/env bats
# A crash right after the daemon has started with an empty cache.

load ../lib/vm
load ../lib/triggers

@test "a program that crashes while the daemon is still copying has its code, and so has the kernel" {
	scenario crash
	jq -e '.code | .copying.pending > 0 or .reading_kernel' status.json
	assert_report crash 'all(.gaps[]; .object // "" | endswith("/incident") | not)'
	assert_faulting_store crash/snapshot.lbk
	assert_open_calls crash doomed_caller faulting_store asm_exc_page_fault
}
