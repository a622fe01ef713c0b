# shellcheck shell=bash
# modules: none
# timeout: 1800
# shellcheck source=../lib/crash-guest.bash
source "$SOURCE_ROOT/tests/lib/crash-guest.bash"
# shellcheck source=../lib/suspend-guest.bash
source "$SOURCE_ROOT/tests/lib/suspend-guest.bash"

# work_as NAME: fills the rings of both CPUs under that name, and notes the wall time before and after.
work_as() {
	local start=$EPOCHREALTIME first
	cp /bin/mixed-work "$1"
	taskset -c 0 "./$1" 6000 &
	first=$!
	taskset -c 1 "./$1" 6000
	wait "$first"
	echo "[$start, $EPOCHREALTIME]" >"$OUT/$1.json"
}

# has_noticed COUNT LOG
has_noticed() {
	(($(grep -c 'has been suspended' "$2" || true) == $1))
}

is_settled() {
	[[ $(daemon-status "$SOCKET") =~ \"rescanning\":\ ?false ]] && has_caught_up
}

across_suspends() {
	local tracer
	# Both start while the shares work, since they read the programs that run from there.
	TEST_DIR=/work/sampler SHARED_CACHE=/work/sampler-cache start_daemon --set Source=sampling --set Trace=user \
		--set WaitStacks=no
	echo "$DAEMON_PID" >"$OUT/sampler.pid"
	wait_until has_caught_up
	start_tracing
	tracer=$DAEMON_PID
	echo "$tracer" >"$OUT/tracer.pid"
	work_as before
	snapshot_by_signal before

	record_truth
	suspend_machine 10
	wait_until has_noticed 1 "$DAEMON_LOG"
	wait_until is_settled
	keep_truth
	work_as after
	snapshot_by_signal after
	daemon-status "$SOCKET" >"$OUT/status.json"

	# The CPUs go and come, but the machine never sleeps.
	echo processors >/sys/power/pm_test
	suspend_machine 3600
	echo none >/sys/power/pm_test
	wait_until has_noticed 2 "$DAEMON_LOG"
	wait_until is_settled
	work_as aborted
	snapshot_by_signal aborted

	# At the crash, one recorder knows of the last suspend and the other does not.
	kill -STOP "$tracer"
	suspend_machine 10
	wait_until has_noticed 3 /work/sampler/daemon.log
	SOCKET=/work/sampler/socket wait_until is_settled
	work_as last
}

scenario_sleep() {
	run_in_memory across_suspends lookbackd daemon-status mixed-work
}

after_crash_sleep() {
	[[ -e $OUT/finished ]]
	save_dump compressed -l -d "$DUMP_LEVEL"
}
