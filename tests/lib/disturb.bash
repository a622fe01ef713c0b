# shellcheck shell=bash
# Records logged-work while seeded mishaps befall it and the daemon, for tests/lib/judge-claims. Plain bash, after
# daemon.bash: it runs on the host and in the emulated machine. All goes to the current folder.

# What may happen between two snapshots. A caller may add `hotplug` in the emulated machine.
MISHAPS=(reload reload shrink pause stall switch_storm process_storm restart_workload restart_daemon)
# The settings that a reload chooses from.
RELOADS=(SampleFrequency={49,99,499} WaitFrequency={100,2000,100000} WaitStacks={no,yes} Trace={both,kernel} CPUs=0)
# Lines that the workload logs after each mishap, at most.
DWELL=300

log_is_longer() {
	(($(wc -l <inside.log) > $1))
}

dwell() {
	wait_until log_is_longer $(($(wc -l <inside.log) + 20 + RANDOM % DWELL))
}

# The workload within the recorded scope.
start_inside() {
	local command=(logged-work "$PWD/inside.log" "$RANDOM" 3)
	if [[ $SCOPE == cgroup ]]; then
		mkdir "$GROUP"
		# shellcheck disable=SC2016 # the inner shell expands them
		command=(sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$GROUP" "${command[@]}")
	fi
	start_workload "${command[@]}"
	INSIDE_PID=$WORKLOAD_PID
}

stop_inside() {
	kill "$INSIDE_PID"
	wait "$INSIDE_PID"
	unset 'WORKLOAD_PIDS[-1]'
	[[ $SCOPE != cgroup ]] || wait_until rmdir "$GROUP"
}

start_recorder() {
	local settings=(--config "$PWD/conf" "${RECORDER_SETTINGS[@]}")
	echo WaitStacks=yes >conf
	case $SCOPE in
	machine) start_daemon "${settings[@]}" ;;
	cgroup) start_daemon "${settings[@]}" --set "CGroup=$GROUP" ;;
	command)
		start_daemon "${settings[@]}" --set SnapshotOnExit=no -- logged-work "$PWD/inside.log" "$RANDOM" 3
		wait_until grep -qx ready "$DAEMON_LOG"
		INSIDE_PID=$(pgrep -P "$DAEMON_PID" -x logged-work)
		;;
	esac
}

count_reloads() {
	grep -cE 'reloaded|reload failed' "$DAEMON_LOG" || true
}

has_reloaded_since() {
	(($(count_reloads) > $1))
}

# reload_with LINE...: one that fails is a mishap like any other.
reload_with() {
	local before
	before=$(count_reloads)
	echo "  $*" >>mishaps
	printf '%s\n' "$@" >conf
	kill -HUP "$DAEMON_PID"
	wait_until has_reloaded_since "$before"
}

mishap_reload() {
	reload_with WaitStacks=yes "${RELOADS[RANDOM % ${#RELOADS[@]}]}"
}

# Only the largest rings start again.
mishap_shrink() {
	local lines
	mapfile -t lines < <(grep -v MemoryMax conf)
	reload_with "${lines[@]}" "MemoryMax=$(lb status --json | jq '.memory.used - 1')"
}

# Without a trace, or with a command, there is nothing to pause.
mishap_pause() {
	lb pause >/dev/null 2>&1 || return 0
	dwell
	((RANDOM % 2)) || keep_snapshot
	lb resume >/dev/null
}

mishap_stall() {
	kill -STOP "$DAEMON_PID"
	dwell
	kill -CONT "$DAEMON_PID"
}

mishap_switch_storm() {
	kill -USR1 "$INSIDE_PID"
}

mishap_process_storm() {
	kill -USR2 "$INSIDE_PID"
}

mishap_restart_workload() {
	[[ $SCOPE != command ]] || return 0
	stop_inside
	start_inside
}

mishap_restart_daemon() {
	stop_daemon
	start_recorder
}

mishap_hotplug() {
	echo 0 >/sys/devices/system/cpu/cpu1/online
	((RANDOM % 3 == 0)) || dwell
	((RANDOM % 3)) || keep_snapshot
	echo 1 >/sys/devices/system/cpu/cpu1/online
}

keep_snapshot() {
	local name size=()
	printf -v name '%03d.lbk' $((++SNAPSHOT_COUNT))
	((RANDOM % 5)) || size=(--size 64K)
	echo "snapshot $name ${size[*]}" >>mishaps
	lb snapshot "${size[@]}" -o "$name" >/dev/null
	rm "$STORE"/*.lbk
}

# start_disturbed machine|cgroup|command SEED [--set KEY=VALUE]...: for a cgroup, GROUP is a path to make it at.
start_disturbed() {
	SCOPE=$1 RANDOM=$2 RECORDER_SETTINGS=("${@:3}") SNAPSHOT_COUNT=0
	touch inside.log outside.log
	# These show what ran on a CPU that the file gives to another task, or to none.
	[[ $SCOPE == machine ]] || start_workload logged-work "$PWD/outside.log" "$RANDOM" 2
	[[ $SCOPE == command ]] || start_inside
	start_recorder
}

# disturb SNAPSHOTS: with two mishaps before each. All kinds come once before any comes again.
disturb() {
	local step index left=()
	for ((step = 1; step <= 2 * $1; step++)); do
		((${#left[@]})) || left=("${MISHAPS[@]}")
		index=$((RANDOM % ${#left[@]}))
		echo "${left[index]}" >>mishaps
		"mishap_${left[index]}"
		left=("${left[@]:0:index}" "${left[@]:index+1}")
		dwell
		((step % 2)) || keep_snapshot
	done
}

# The logs are whole after this.
stop_disturbed() {
	[[ -z ${DAEMON_PID-} ]] || kill -CONT "$DAEMON_PID"
	stop_workloads
	[[ ! -d ${GROUP-} ]] || wait_until rmdir "$GROUP"
	stop_daemon
}
