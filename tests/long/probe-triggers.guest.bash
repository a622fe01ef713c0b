# shellcheck shell=bash
# shellcheck source=../lib/triggers-guest.bash
source "$SOURCE_ROOT/tests/lib/triggers-guest.bash"

has_lock_waiters() {
	(($(grep -c -e '->' /proc/locks) >= $1))
}

# One slow call, while more are under way than a default return probe can follow.
wait_behind_a_crowd() {
	local lock waiters=()
	exec {lock}>lock
	flock "$lock"
	while ((${#waiters[@]} < 12)); do
		flock lock true &
		waiters+=($!)
	done
	wait_until has_lock_waiters 12
	flock --timeout 3 lock true || keep crowded
	flock --unlock "$lock"
	wait "${waiters[@]}"
}

scenario_probes() {
	cp "$BUILD/tests/workloads/incident" .
	start_watching --set RingSize=8M <<-CONF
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
		[Trigger crowded]
		Type=function
		Function=__x64_sys_flock
		SlowerThan=2s
		RateLimitBurst=1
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
	wait_behind_a_crowd
	mountpoint -q /sys/kernel/debug || mount -t debugfs none /sys/kernel/debug
	cp /sys/kernel/debug/kprobes/list "$OUT/kprobes"
	stop_daemon
	cp /sys/kernel/debug/kprobes/list "$OUT/kprobes-left"
}
