# shellcheck shell=bash
# machine: --cpus 2
# What happens to a recorder that runs for months: CPUs go and come, others want the PMU, the disk hangs.

# shellcheck source=../lib/triggers.bash
source "$SOURCE_ROOT/tests/lib/triggers.bash"

CPU1=/sys/devices/system/cpu/cpu1/online
VMX=/sys/module/trouble/parameters/vmx

note_status() {
	lb status --json >"$OUT/$1.json"
	lb status >"$OUT/$1.txt"
}

has_settled_with() {
	status_is "[.cpus[].cpu] == $1 and (.code.rescanning | not) and all(.triggers[]; .state != \"arming\")" &&
		has_caught_up
}

scenario_hotplug() {
	ulimit -c 0
	echo 0 >"$CPU1"
	start_tracing --set Trigger.process-crash.Enabled=yes
	snapshot_by_signal alone
	echo 1 >"$CPU1"
	wait_until has_settled_with '[0, 1]'
	fill_rings
	snapshot_by_signal joined
	echo 0 >"$CPU1"
	wait_until has_settled_with '[0]'
	snapshot_by_signal left

	echo 1 >"$CPU1"
	wait_until has_settled_with '[0, 1]'
	# The daemon finds the same CPUs online as when it last looked.
	kill -STOP "$DAEMON_PID"
	echo 0 >"$CPU1"
	echo 1 >"$CPU1"
	kill -CONT "$DAEMON_PID"
	wait_until status_is '.code.losses >= 3'
	wait_until has_settled_with '[0, 1]'
	cp "$BUILD/tests/workloads/mixed-work" newcomer
	taskset -c 1 ./newcomer 6000
	fill_rings
	snapshot_by_signal bounced
	taskset -c 1 incident crash || saved_by process-crash
}

scenario_command_hotplug() {
	echo 0 >"$CPU1"
	start_daemon --set Source=sampling --set SnapshotOnExit=no -- hot-loop
	wait_until has_caught_up
	echo 1 >"$CPU1"
	wait_until status_is '.code.rescanning'
	snapshot_by_signal blind
	echo 0 >"$CPU1"
	wait_until status_is '.code.rescanning | not'
	wait_until is_sampled_again
	snapshot_by_signal seeing
	echo 1 >"$CPU1"
	kill "$(pgrep -P "$DAEMON_PID" -x hot-loop)"
	wait "$DAEMON_PID" || true
	DAEMON_PID=
}

is_sampled_again() {
	lookback dump "$(lb snapshot)" --samples --last 100ms | grep -q hot_function
}

# Starts perf on the PMU, and returns once it has it.
start_perf() {
	start_workload perf record -q -N -B -a -e intel_pt//k -S -m,64K -o perf.data -- sh -c 'echo ready; exec sleep 1000'
}

scenario_taken() {
	start_perf
	start_tracing
	note_status waiting
	snapshot_by_signal waiting
	stop_workloads
	wait_until status_is '.source == "intel_pt"'
	wait_until has_caught_up
	note_status after
	fill_rings
	snapshot_by_signal after

	perf record -N -B -a -e intel_pt//k -S -m,64K -o perf.data -- true 2>"$OUT/refused" || true
	lb pause
	note_status paused
	start_perf
	lb resume
	note_status resumed
	stop_workloads
	wait_until status_is '.source == "intel_pt"'
	wait_until has_caught_up
	fill_rings
	snapshot_by_signal resumed
}

# With so large a trace, the switch rings are larger than they would be without one.
scenario_paused() {
	start_tracing --set RingSize=16M
	snapshot_by_signal before
	lb pause
	snapshot_by_signal paused
	lb resume
	wait_until has_caught_up
	snapshot_by_signal resumed
}

set_vmx() {
	taskset -c 1 sh -c "echo $1 >$VMX"
}

is_seen_stalled() {
	taskset -c 1 sh -c 'for i in 1 2 3 4 5 6 7 8 9; do /bin/true; done'
	status_is '.cpus[1].state == "stalled"'
}

scenario_kvm() {
	[[ -e $VMX ]] || insmod "$MODULES/trouble.ko"
	leave_cpu1_quiet
	set_vmx 1
	start_tracing --set RingSize=16M
	wait_until is_seen_stalled
	note_status blank
	snapshot_by_signal blank
	stop_daemon
	set_vmx 0

	start_tracing --set RingSize=16M
	note_status before
	set_vmx 1
	taskset -c 1 mixed-work 100
	set_vmx 0
	taskset -c 1 mixed-work 100
	snapshot_by_signal middle
	set_vmx 1
	wait_until is_seen_stalled
	snapshot_by_signal end
	note_status after
	set_vmx 0
}

has_been_fed() {
	(($(grep -cx WATCHDOG=1 messages) >= $1))
}

is_blocked_on_disk() {
	grep -qs percpu_rwsem "/proc/$DAEMON_PID"/task/*/stack
}

mount_disk() {
	modprobe -a loop ext4
	truncate -s 400M image
	mkfs.ext4 -q image
	mkdir disk
	mount -o loop image disk
}

scenario_hung_disk() {
	local fed client
	mount_disk
	touch messages
	start_workload notify-listener notify messages
	# shellcheck disable=SC2034 # launch_daemon reads it
	DAEMON_WRAPPER=(env WATCHDOG_USEC=3000000 "NOTIFY_SOCKET=$PWD/notify")
	start_tracing --set "Store=$PWD/disk/store" --set "Cache=$PWD/disk/cache" --set CodeWait=2s
	STORE=$PWD/disk/store
	fsfreeze --freeze disk
	lb snapshot >"$OUT/answer" &
	client=$!
	wait_until is_blocked_on_disk
	kill -USR2 "$DAEMON_PID"
	kill -HUP "$DAEMON_PID"
	fed=$(grep -cx WATCHDOG=1 messages)
	fill_rings
	wait_until has_been_fed $((fed + 5))
	note_status hung
	lb list >"$OUT/list"
	fsfreeze --unfreeze disk
	wait "$client"
	wait_until store_has_more_than 1
	wait_until grep -q reloaded "$DAEMON_LOG"
	wait_until has_caught_up
	fill_rings
	snapshot_by_signal after
	stop_daemon
	umount disk
}

scenario_crash_behind_hung_disk() {
	mount_disk
	ulimit -c 0
	leave_cpu1_quiet
	cp "$BUILD/tests/workloads/incident" .
	start_tracing --set "Store=$PWD/disk/store" --set RingSize=4M --set Trigger.process-crash.Enabled=yes
	STORE=$PWD/disk/store
	wait_until trigger_is process-crash '.state == "armed"'
	fsfreeze --freeze disk
	kill -USR2 "$DAEMON_PID"
	wait_until is_blocked_on_disk
	taskset -c 1 ./incident crash || wait_until trigger_is process-crash '.fired == 1'
	# It laps the ring.
	taskset -c 1 mixed-work 30000
	note_status hung
	fsfreeze --unfreeze disk
	mkdir "$OUT/crash"
	cp "$(saved_by process-crash)" "$OUT/crash/snapshot.lbk"
	stop_daemon
	umount disk
}
