# shellcheck shell=bash
# shellcheck source=../lib/crash-guest.bash
source "$SOURCE_ROOT/tests/lib/crash-guest.bash"

# The daemon is stopped before the end, so all that follows is known only to the sideband rings.
scenario_wrecked() {
	sysctl -q kernel.panic_on_oops=1 kernel.perf_event_paranoid=2
	start_other sampler --set SampleFrequency=499
	DAEMON_WRAPPER=(setpriv --bounding-set '-bpf,-sys_admin')
	start_other without-bpf --set Trace=user
	# shellcheck disable=SC2034 # launch_daemon uses it
	DAEMON_WRAPPER=()

	cp "$BUILD/tests/workloads/mixed-work" changed
	record_truth
	start_tracing --set RingSize=8M --set CPUs=1
	leave_cpu1_quiet
	keep_truth
	mixed-work 1
	./changed 1
	# Once now, so that its code is copied.
	chrt -p $$ >/dev/null
	wait_until has_caught_up
	kill -STOP "$DAEMON_PID"

	cat "$BUILD/tests/workloads/hot-loop" >changed
	insmod "$MODULES/wrecker.ko"
	taskset -c 1 ./changed 0.001
	taskset -c 1 mixed-work 10
	echo 1 >/proc/sys/kernel/sched_schedstats
	taskset -pc 1 $$ >/dev/null
	# CPU 0 is not traced, so a shell that was preempted might have run there, and would lose its callers.
	chrt --fifo -p 2 $$
	echo ffffffffdead0000 >/sys/module/wrecker/parameters/call
}

after_crash_wrecked() {
	save_flattened
	save_dump dmesg --dump-dmesg
	save_dump elf -E -d "$DUMP_LEVEL"
}
