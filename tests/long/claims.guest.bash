# shellcheck shell=bash
# machine: --cpus 2
# modules: none
# timeout: 1200
# The soak of tests/host/claims.bats, with Intel PT and with a CPU that goes and comes.

# shellcheck source=../lib/disturb.bash
source "$SOURCE_ROOT/tests/lib/disturb.bash"

# soak SCOPE SEED SNAPSHOTS MISHAP...
soak() {
	MISHAPS=("${@:4}") DWELL=100
	start_disturbed "$1" "$2" --set Source=intel_pt --set RingSize=1M
	disturb "$3"
	stop_disturbed
	cp ./*.lbk inside.log outside.log mishaps "$OUT"
}

scenario_machine() {
	soak machine 21 4 hotplug hotplug pause reload shrink stall process_storm restart_daemon
}

scenario_cgroup() {
	GROUP=/sys/fs/cgroup/soak
	soak cgroup 22 3 hotplug hotplug pause reload restart_workload switch_storm
}

scenario_command() {
	soak command 23 2 hotplug hotplug stall process_storm
}
