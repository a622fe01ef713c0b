# shellcheck shell=bash
# machine: --cpus 3 --append isolcpus=1,2
# CPU 2 is stuck with interrupts off. A call to it spins, so the threads that may make one run on CPU 1, and all
# else on CPU 0.

# shellcheck source=../lib/triggers.bash
source "$SOURCE_ROOT/tests/lib/triggers.bash"

TROUBLE=/sys/module/trouble/parameters

start_beside_watchdog() {
	local file
	[[ -d $TROUBLE ]] || insmod "$MODULES/trouble.ko"
	dmesg --console-level emerg
	for file in /proc/irq/*/smp_affinity; do
		echo 1 >"$file" || true
	done 2>/dev/null
	touch messages conf
	start_workload notify-listener notify messages
	# shellcheck disable=SC2034 # launch_daemon reads it
	DAEMON_WRAPPER=(env WATCHDOG_USEC=3000000 "NOTIFY_SOCKET=$PWD/notify")
	start_tracing --config "$PWD/conf" --set CPUs=1,2 "$@"
	for file in "/proc/$DAEMON_PID"/task/*; do
		[[ ! $(<"$file/comm") =~ lookback-(rings|signal) ]] || taskset -pc 1 "${file##*/}"
	done
}

is_deaf() {
	[[ $(<$TROUBLE/deaf) == Y ]]
}

deafen() {
	taskset -c 2 sh -c "echo 300000 >$TROUBLE/deafen" &
	wait_until is_deaf
}

undeafen() {
	is_deaf
	echo N >$TROUBLE/deaf
}

has_been_fed() {
	(($(grep -cx WATCHDOG=1 messages) >= $1))
}

# Notes the status, once the watchdog and a signal have been served.
see_it_go_on() {
	wait_until status_is 'any(.warnings[]; test("a CPU may be stuck"))'
	wait_until has_been_fed $(($(grep -cx WATCHDOG=1 messages) + 5))
	kill -USR1 "$DAEMON_PID"
	wait_until grep -q 'SIGUSR1 is ignored' "$DAEMON_LOG"
	lb status --json >"$OUT/stuck.json"
}

scenario_reload() {
	start_beside_watchdog
	echo SampleFrequency=49 >conf
	deafen
	kill -HUP "$DAEMON_PID"
	lb pause &
	see_it_go_on
	snapshot_by_signal stuck
	lb status --json >"$OUT/frozen.json"
	undeafen
	wait_until status_is '.sample_frequency == 49 and .paused'
	lb resume
	wait_until status_is '.source == "intel_pt" and all(.cpus[]; .state == "recording")'
}

scenario_cgroup() {
	start_beside_watchdog --set CGroup=/sys/fs/cgroup/late
	deafen
	mkdir /sys/fs/cgroup/late
	see_it_go_on
	undeafen
	wait_until status_is '.cgroup.state == "recorded"'
	rmdir /sys/fs/cgroup/late
}
