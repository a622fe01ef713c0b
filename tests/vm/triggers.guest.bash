# shellcheck shell=bash
# One daemon with every kind of trigger, and a cause for each on CPU 1.

# shellcheck source=../lib/triggers.bash
source "$SOURCE_ROOT/tests/lib/triggers.bash"

TROUBLE=/sys/module/trouble/parameters

# keep NAME: exports the trigger's first file.
keep() {
	mkdir "$OUT/$1"
	cp "$(saved_by "$1")" "$OUT/$1/snapshot.lbk"
}

make_trouble() {
	taskset -c 1 sh -c "echo $2 >$TROUBLE/$1"
}

is_armed() {
	[[ $(daemon-status "$SOCKET") != *'"arming"'* ]]
}

start_watching() {
	[[ -d $TROUBLE ]] || insmod "$MODULES/trouble.ko"
	# As on a server, the console gets no reports.
	dmesg --console-level emerg
	ulimit -c 0
	leave_cpu1_quiet
	cat >conf
	start_tracing --config "$PWD/conf" "$@"
	wait_until is_armed
	daemon-status "$SOCKET" >"$OUT/status.json"
}

# The rings are small, so that they have lapped long before these triggers come. This goes first, since
# a kernel that has had an oops looks for hung tasks no more.
scenario_late() {
	mkdir -p /sys/fs/cgroup/hogs
	start_watching --set RingSize=32K <<-CONF
		[Trigger lockup]
		Enabled=yes
		[Trigger hung-task]
		Enabled=yes
		[Trigger pressure]
		Type=pressure
		Resource=cpu
		CGroup=hogs
		Threshold=1s
		Window=2s
	CONF
	sysctl -q kernel.hung_task_timeout_secs=1
	make_trouble sleep 4000
	sysctl -q kernel.hung_task_timeout_secs=120
	keep hung-task

	sysctl -q kernel.watchdog_thresh=1
	make_trouble spin 4000
	sysctl -q kernel.watchdog_thresh=10
	keep lockup

	for _ in 1 2; do
		start_workload sh -c 'echo $$ >/sys/fs/cgroup/hogs/cgroup.procs && exec taskset -c 1 incident hog'
	done
	keep pressure
}

scenario_prompt() {
	cp "$BUILD/tests/workloads/incident" .
	start_watching --set RingSize=8M <<-CONF
		[Trigger process-crash]
		Enabled=yes
		[Trigger warning]
		Enabled=yes
		[Trigger oops]
		Enabled=yes
		[Trigger tracepoint]
		Type=tracepoint
		Tracepoint=signal:signal_generate
		Filter=sig == 28
		[Trigger kernel-call]
		Type=function
		Function=__x64_sys_syncfs
		[Trigger kernel-slow]
		Type=function
		Function=trouble_sleep
		SlowerThan=500ms
		[Trigger user-call]
		Type=function
		Program=$PWD/incident
		Function=watched_function
		[Trigger user-slow]
		Type=function
		Program=$PWD/incident
		Function=serve_request
		SlowerThan=500ms
	CONF
	taskset -c 1 ./incident crash || keep process-crash
	make_trouble warn 0
	keep warning
	make_trouble oops 0 || keep oops
	taskset -c 1 sh -c 'kill -WINCH $$'
	keep tracepoint
	taskset -c 1 sync --file-system .
	keep kernel-call
	make_trouble sleep 1
	make_trouble sleep 700
	keep kernel-slow
	start_workload taskset -c 1 ./incident thread
	kill -USR1 "$WORKLOAD_PID"
	keep user-call
	taskset -c 1 ./incident slow
	keep user-slow
	mountpoint -q /sys/kernel/debug || mount -t debugfs none /sys/kernel/debug
	cp /sys/kernel/debug/kprobes/list "$OUT/kprobes"
	stop_daemon
	cp /sys/kernel/debug/kprobes/list "$OUT/kprobes-left"
}
