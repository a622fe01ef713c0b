# shellcheck shell=bash
# modules: none
# shellcheck source=../lib/crash-guest.bash
source "$SOURCE_ROOT/tests/lib/crash-guest.bash"

# move_to_container PID DIGIT: into a scope as Docker makes them, whose id is that digit 64 times.
move_to_container() {
	local id group
	printf -v id '%64s' ''
	group=/sys/fs/cgroup/system.slice/docker-${id// /$2}.scope
	mkdir -p "$group"
	echo "$1" >"$group/cgroup.procs"
}

# start_filtered NAME FOLDER
start_filtered() {
	start_workload taskset -c 0 filtered-work "$@"
	wait_until grep -q '^State:.T' "/proc/$WORKLOAD_PID/status"
}

# One server is older than the daemon, as are its filters and its file system's module. The other is younger.
scenario_sysrq() {
	grep . /sys/devices/system/cpu/vulnerabilities/* >"$OUT/mitigations"
	taskset -pc 1 $$ >/dev/null
	echo 2 >/proc/sys/net/core/bpf_jit_harden
	mkdir /served
	start_filtered old /served
	move_to_container "$WORKLOAD_PID" a
	echo RingSize=2M >lookbackd.conf
	start_daemon --config "$PWD/lookbackd.conf" --set Source=intel_pt
	WAIT_INTERVAL=2 wait_until has_caught_up
	modprobe configfs
	mount -t configfs none /media
	start_filtered younger /media
	move_to_container "$WORKLOAD_PID" b
	mkdir /sys/fs/cgroup/last
	wait_until has_caught_up
	# New rings, so that the truth leaves out the daemon's start.
	echo RingSize=1M >lookbackd.conf
	record_truth
	kill -HUP "$DAEMON_PID"
	wait_until grep -q reloaded "$DAEMON_LOG"
	kill -CONT "${WORKLOAD_PIDS[@]}"
	for n in 1 2; do
		mixed-work 6000
		snapshot_by_signal "$n"
	done
	keep_truth
	wait_until has_caught_up
	mixed-work 3000
	# Nothing wakes the daemon for a move, so this one is most likely still in its ring.
	echo $$ >/sys/fs/cgroup/last/cgroup.procs
	echo c >/proc/sysrq-trigger
}

after_crash_sysrq() {
	save_flattened
}
