# shellcheck shell=bash
# Ways in which the kernel patches its own text, for the emulated machine. Each change_NAME runs the code
# before, with and after a patch, and undoes it. prepare_NAME, if there is one, does the slow part first.

TRACING=/sys/kernel/tracing

# An exec, pipes, and a switch to another task and back.
exercise_kernel() {
	mixed-work 20
}

change_static_key() {
	echo 1 >/proc/sys/kernel/sched_schedstats
	exercise_kernel
	echo 0 >/proc/sys/kernel/sched_schedstats
	exercise_kernel
}

# A tracepoint calls its probe through a static call.
change_static_call() {
	echo 1 >"$TRACING/events/sched/sched_switch/enable"
	exercise_kernel
	echo 0 >"$TRACING/events/sched/sched_switch/enable"
	exercise_kernel
}

prepare_ftrace() {
	echo 'pipe_*' >"$TRACING/set_ftrace_filter"
}

change_ftrace() {
	echo function >"$TRACING/current_tracer"
	exercise_kernel
	echo nop >"$TRACING/current_tracer"
	exercise_kernel
}

# define_kprobe FUNCTION: adds to the event kprobes/inside an instruction early in it, past ftrace's own site.
define_kprobe() {
	local offset
	for offset in {10..24}; do
		{ echo "p:inside $1+$offset" >>"$TRACING/kprobe_events"; } 2>/dev/null && return
	done
	return 1
}

change_kprobe() {
	echo 0 >/proc/sys/debug/kprobes-optimization
	define_kprobe pipe_write
	echo 1 >"$TRACING/events/kprobes/inside/enable"
	exercise_kernel
	echo 0 >"$TRACING/events/kprobes/inside/enable"
	: >"$TRACING/kprobe_events"
	echo 1 >/proc/sys/debug/kprobes-optimization
	exercise_kernel
}

# The kernel lists a probe as optimised before it writes the jump, so a return probe tells when that is done.
kprobe_is_optimised() {
	[[ $(<"$TRACING/kprobe_profile") =~ optimised\ +[1-9] ]]
}

change_optimised_kprobe() {
	local function
	# Whether a function's probes can be optimised differs from build to build.
	for function in pipe_write ksys_write ksys_read __x64_sys_write __x64_sys_read; do
		define_kprobe "$function"
	done
	echo 'r:optimised arch_optimize_kprobes' >>"$TRACING/kprobe_events"
	echo 1 >"$TRACING/events/kprobes/optimised/enable"
	echo 1 >"$TRACING/events/kprobes/inside/enable"
	wait_until kprobe_is_optimised
	exercise_kernel
	echo 0 >"$TRACING/events/kprobes/enable"
	: >"$TRACING/kprobe_events"
	exercise_kernel
}
