#!/usr/bin/env bats
# What the daemon cannot have is a gap that says why, and the rest is still right.
load ../lib/window-verdicts

GONE='is not in the file: it was gone before it could be copied'

@test "init text that was freed before it could be copied is a gap that names it" {
	enter_window missed init_text
	assert_gaps "^no-code: the code of looper.init.text $GONE"
	assert_nearly_whole
	assert_entered looper_step looper_detour
}

@test "a module that was removed before it could be found is a gap, and a warning names it" {
	enter_window missed brief_module
	assert_gaps "^no-code: the code of looper.init.text $GONE" '^unmapped'
	assert_report window 'any(.warnings[]; test("the code of looper is missing: it was gone"))'
	assert_nearly_whole
}

@test "what a module runs before its load is reported is not taken for the module that was there" {
	enter_window missed early_code
	assert_gaps '^unmapped'
	assert_nearly_whole
	assert_entered successor_step
	assert_no_branch 'from_name ~ /looper/ || to_name ~ /looper/'
}

@test "a BPF program that was removed before it could be copied is a gap that names it" {
	enter_window missed brief_bpf
	# The kernel frees a trampoline in its own time, so that may or may not have been copied.
	assert_gaps "^no-code: the code of bpf_(prog_.*_on_entry|trampoline_.*) $GONE"
	assert_report window 'any(.gaps[]; .detail | test("bpf_prog_.*_on_entry"))'
	assert_nearly_whole
}

@test "lost records are a gap, and after the rescan a module that came unseen is exact" {
	enter_window missed lost_records
	assert_gaps '^lost-records'
	assert_exact_after_gaps successor_step
	count_branches window
	assert_no_branch 'from_name ~ /looper/ || to_name ~ /looper/'
}

@test "trace older than the journal is a gap, and a poke into a module outlives the journal's past" {
	enter_window short_journal old
	assert_gaps '^before-journal'
	assert_exact_after_gaps looper_detour
}

@test "trace older than the switch ring is a gap" {
	scenario short_switch_ring
	cd old
	assert_gaps '^unknown-task'
	assert_exact_after_gaps step_add
}

@test "without the right to read /proc/kcore, kernel trace is a gap that says so" {
	enter_window kcore_denied denied
	assert_kernel_unread 'reading it was not permitted'
}

@test "hidden kernel addresses give bare addresses and a warning" {
	scenario hidden_addresses
	assert_report samples '.samples > 0' 'any(.warnings[]; test("kallsyms hides its addresses"))'
	decode samples dump --samples >"$BATS_TEST_TMPDIR/samples"
	grep -qE 'ffff[0-9a-f]{12} +\[unknown\]' "$BATS_TEST_TMPDIR/samples"
	# The kernel names a new BPF program in a record of its own, whatever kallsyms hides.
	run -1 grep -P 'ffff[0-9a-f]{12} +(?!\[unknown\]|ffff|bpf_prog_)\S' "$BATS_TEST_TMPDIR/samples"
}
