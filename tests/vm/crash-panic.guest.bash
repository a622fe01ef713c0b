# shellcheck shell=bash
# shellcheck source=../lib/crash-guest.bash
source "$SOURCE_ROOT/tests/lib/crash-guest.bash"

scenario_sysrq() {
	record_truth
	start_tracing
	start_workload taskset -c 0 bash -c 'echo ready; exec mixed-work 100000000'
	taskset -pc 1 $$ >/dev/null
	keep_truth
	wait_until has_caught_up
	mixed-work 3000
	echo c >/proc/sysrq-trigger
}

after_crash_sysrq() {
	save_flattened
}
