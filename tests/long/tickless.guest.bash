# shellcheck shell=bash
# machine: --append nohz_full=1
# What the recorder does to a CPU that is kept free of the tick.

timer_interrupts() {
	awk '$1 == "LOC:" { print $2, $3 }' /proc/interrupts
}

has_ticked_past() {
	local counts
	read -ra counts < <(timer_interrupts)
	((counts[0] >= $1))
}

# count_ticks NAME: CPU 1's timer interrupts, while CPU 0 has 1000.
count_ticks() {
	local before after
	read -ra before < <(timer_interrupts)
	wait_until has_ticked_past $((before[0] + 1000))
	read -ra after < <(timer_interrupts)
	echo $((after[1] - before[1])) >"$OUT/$1.ticks"
}

scenario_tickless() {
	leave_cpu1_quiet
	start_workload taskset -c 1 incident hog
	count_ticks alone
	# shellcheck disable=SC2034 # launch_daemon uses it
	DAEMON_WRAPPER=(taskset -c 0-1)
	start_daemon --set Source=sampling
	count_ticks default
	grep -h ^Cpus_allowed_list "/proc/$DAEMON_PID"/task/*/status | sort -u >"$OUT/affinity"
	daemon-status "$SOCKET" >"$OUT/status.json"
	snapshot_by_signal default
	stop_daemon
	start_daemon --set Source=sampling --set CPUs=0-1
	count_ticks named
	snapshot_by_signal named
}
