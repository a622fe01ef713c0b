#!/usr/bin/env bats
load ../lib/vm

@test "an NMI before the first instruction of an interrupt's handler leaves both in the trace" {
	scenario pairs
	assert_report pairs '.gaps == []'
	count_branches pairs
	assert_some_branch 'from_name == "asm_sysvec_reschedule_ipi" && to_name == "asm_exc_nmi"'
}
