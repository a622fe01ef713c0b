#!/usr/bin/env bats
# Modules and BPF programs that come and go while the daemon records.
load ../lib/window-verdicts

@test "a module from before the daemon decodes, with its static key off and on" {
	enter_window loaded before_daemon
	jq -e '.code.modules == "tracepoints"' ../status.json
	assert_gaps
	assert_exact
	assert_entered looper_step looper_detour
}

@test "a module that comes and goes decodes, init text too, and so does the next at its address" {
	enter_window loaded module
	[[ $(wc -l <../module-addresses) == 2 && $(uniq ../module-addresses | wc -l) == 1 ]]
	assert_gaps
	assert_exact
	assert_entered looper_init looper_step looper_detour looper_exit successor_step free_module
}

@test "a module's text is whole past a blank page and its last symbol" {
	enter_window loaded sparse
	assert_gaps
	assert_exact
	assert_some_branch 'from_name == "sparse_run" && to_name ~ /^(__pfx_)?kstrtouint$/'
}

@test "a BPF program and its trampoline that come and go decode" {
	enter_window loaded trampoline
	assert_gaps
	assert_exact
	assert_entered 'bpf_trampoline_.*' 'bpf_prog_.*_on_entry' bpf_trampoline_unlink_prog
}

@test "a BPF dispatcher that is rewritten in place decodes in both versions" {
	enter_window loaded dispatcher
	assert_gaps
	assert_exact
	assert_some_branch 'from_name == "bpf_dispatcher_xdp" && to_name ~ /_first_filter$/'
	assert_some_branch 'from_name == "bpf_dispatcher_xdp" && to_name ~ /_second_filter$/'
}

@test "filters that come and go decode, and so do the next at their address" {
	enter_window loaded filters
	assert_gaps
	assert_exact
	assert_some_branch 'comm == "first" && to_name == "bpf_filter"'
	assert_some_branch 'comm ~ /^second/ && to_name == "bpf_filter"'
	assert_entered bpf_arch_text_invalidate
}

@test "a filter that takes another's place while kprobes are off is a gap, and is not walked as the other" {
	enter_window filters_unseen unseen
	assert_report window 'any(.gaps[]; .detail | test("bpf_filter.*changed"))' 'all(.gaps[]; .cause != "mismatch")'
}

@test "without tracefs, modules are followed by uevents" {
	enter_window uevents module
	jq -e '.code.modules == "uevents"' ../status.json
	assert_gaps
	assert_exact
	assert_entered looper_detour successor_step
}

@test "samples in a module that came and went have its symbols" {
	scenario sampled_module
	decode samples dump --samples | grep successor_step
}
