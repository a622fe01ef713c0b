# shellcheck shell=bash
# CoreSight's driver asks which PID namespace the task is in that has the CPU when the trace starts.

PARAMETERS=/sys/module/cs_replay/parameters

end_containers() {
	local status=$?
	# unshare ignores SIGTERM.
	[[ -z ${CONTAINER-} ]] || kill -KILL "$CONTAINER"
	stop_workloads
	stop_daemon || status=1
	rmmod cs_replay || status=1
	return "$status"
}

# keep_starts NAME
keep_starts() {
	echo "$(<$PARAMETERS/starts) $(<$PARAMETERS/starts_without_ids)" >"$OUT/$1.starts"
}

scenario_containers() {
	insmod "$MODULES/cs_replay.ko" trbe=1
	trap 'end_containers; end_scenario' EXIT
	leave_cpu1_quiet
	start_workload taskset -c 1 unshare --pid --kill-child incident hog
	CONTAINER=$WORKLOAD_PID
	start_daemon --set Source=coresight --set Trace=user --set RingSize=16K
	snapshot_by_signal first
	snapshot_by_signal second
	keep_starts busy
	start_workload taskset -c 1 chrt --fifo 50 incident hog
	snapshot_by_signal third
	keep_starts real-time
}
