#!/usr/bin/env bats
# The kernel patches its own text: inside the window, before it, and between the freeze and the copy.
load ../lib/vm

# window NAME: requires it to be whole and exact, and lists in `entered` the functions that ran in it.
window() {
	scenario patches
	cd "$1" || return
	[[ ! -f entered ]] || return 0
	assert_report window '.gaps == []' 'all(.cpus[]; .wrapped | not)'
	judge_branches window
	decode window dump --branches | grep -E '\+0x0$|(_page|_trampoline)\+0x[0-9a-f]+$' |
		awk '{ sub(/\+.*/, "", $NF) } !seen[$NF]++ { print $NF }' >entered
}

assert_entered() {
	local name
	for name; do
		grep -qx "$name" entered || { echo "$name did not run" && return 1; }
	done
}

@test "sched_schedstats switched on and off inside the window is exact" {
	window inside
	assert_entered sysctl_schedstats __jump_label_update __update_stats_wait_start
}

@test "a static call that changes its target is exact" {
	window inside
	assert_entered __static_call_update trace_event_raw_event_sched_switch
}

@test "ftrace switched on and off is exact, through its trampoline" {
	window inside
	assert_entered ftrace_trampoline function_trace_call
}

@test "a kprobe is exact, through its breakpoint and its slot" {
	window inside
	assert_entered kprobe_int3_handler kprobe_insn_page kprobe_dispatcher
}

@test "an optimised kprobe is exact, through its jump and its slot" {
	window inside
	assert_entered kprobe_optinsn_page optimized_callback
}

@test "patches and trampolines from before the window are exact" {
	window outside
	assert_entered ftrace_trampoline function_trace_call
	run -1 grep -x text_poke_bp_batch entered
}

@test "a patch between the freeze and the reading of kernel text is rewound" {
	window outside
	[[ $(<schedstats) == 0 ]]
	assert_entered __update_stats_wait_start
}
