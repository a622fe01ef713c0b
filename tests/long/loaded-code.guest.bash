# shellcheck shell=bash
# shellcheck source=../lib/cpu1-windows.bash
source "$SOURCE_ROOT/tests/lib/cpu1-windows.bash"

scenario_loaded() {
	insmod "$MODULES/looper.ko"
	# It hides every hit from perf events.
	start_workload rival-tracer module:module_load module:module_free initcall:initcall_finish
	trace_cpu1
	daemon-status "$SOCKET" >"$OUT/status.json"
	in_window before_daemon run_looper
	rmmod looper
	in_window module change_module
	cp module-addresses "$OUT"
	in_window sparse change_sparse_module
	in_window trampoline change_bpf_trampoline
	in_window dispatcher change_bpf_dispatcher
	in_window filters change_filters
}

finish_process() {
	kill -CONT "$1"
	wait_until has_exited "$1"
}

# The second process's filters have the size of the first one's, and so take their place.
count_bpf_programs() {
	grep -c bpf_prog_alloc /proc/vmallocinfo
}

has_bpf_programs_at_most() {
	(($(count_bpf_programs) <= $1))
}

scenario_filters_unseen() {
	local name before
	mountpoint -q /sys/kernel/debug || mount -t debugfs none /sys/kernel/debug
	trace_cpu1
	before=$(count_bpf_programs)
	for name in first other; do
		taskset -c 1 filtered-work "$name" /dev/pts 3 >/dev/null &
		wait_until grep -q '^State:.T' "/proc/$!/status"
		let_recorder_copy
		[[ $name == first ]] || break
		echo 0 >/sys/kernel/debug/kprobes/enabled
		finish_process $!
		# The kernel frees them some time later, and only then is their place to be had.
		wait_until has_bpf_programs_at_most "$before"
		let_recorder_copy
	done
	in_window unseen finish_process $!
	echo 1 >/sys/kernel/debug/kprobes/enabled
}

load_and_run_successor() {
	insmod "$MODULES/successor.ko"
	let_recorder_copy
	set_parameter successor run "$1"
}

# A uevent is dated when it arrives, so here the daemon is waited for at each step.
replace_looper() {
	run_looper
	rmmod looper
	let_recorder_copy
	load_and_run_successor 50
	rmmod successor
}

scenario_uevents() {
	# shellcheck disable=SC2016,SC2034 # for the new shell, and for launch_daemon
	DAEMON_WRAPPER=(unshare --mount sh -c 'umount /sys/kernel/tracing && exec "$@"' sh)
	insmod "$MODULES/looper.ko"
	trace_cpu1
	daemon-status "$SOCKET" >"$OUT/status.json"
	in_window module replace_looper
}

scenario_sampled_module() {
	start_daemon --set Source=sampling --set Trace=kernel --set SampleFrequency=499
	load_and_run_successor 3000000
	rmmod successor
	snapshot_by_signal samples
}
