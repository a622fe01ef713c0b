#!/usr/bin/env bats
# A crash, a WARN and an oops each leave a snapshot that holds the cause.
# shellcheck disable=SC2016 # $stack is jq's

load ../lib/vm
load ../lib/triggers
load ../lib/event-stop

@test "every trigger is armed" {
	scenario prompt
	jq -e '[.triggers[].state] | unique == ["armed", "off"]' status.json
}

@test "a crashed process's faulting instruction is in the trace, and on the trigger's stack" {
	scenario prompt
	assert_report process-crash
	assert_faulting_store process-crash/snapshot.lbk
	assert_open_calls process-crash doomed_caller faulting_store asm_exc_page_fault
	place=$(decode process-crash show --json | jq -r '.trigger.cause.stack[] | select(.symbol == "faulting_store").address')
	decode process-crash dump --branches | grep -E " ${place#0x} => .* asm_exc_page_fault"
}

@test "a WARN's caller and an oops's are open calls in the trace" {
	scenario prompt
	assert_report warning
	assert_open_calls warning trouble_caller trouble_warn
	assert_shown warning/snapshot.lbk '.trigger.detail | test("^WARNING: .*trouble_warn")' \
		'.trigger.log | test("trouble_caller")'
	assert_report oops
	assert_open_calls oops trouble_caller trouble_oops asm_exc_page_fault
	assert_shown oops/snapshot.lbk '.trigger.detail | startswith("BUG: kernel NULL pointer")'
}

@test "the oldest kernel's verifier takes the triggers' programs" {
	scenario prompt
	jq -e '[.triggers[] | select(.state != "off")] | length == 5 and all(.state == "armed" and .why == null)' status.json
}

@test "each stops its own CPU's trace" {
	scenario prompt
	assert_stopped_soon process-crash faulting_store asm_exc_page_fault
	assert_stopped_soon warning '.*report_bug.*' _printk
	assert_stopped_soon oops trouble_oops asm_exc_page_fault
}
