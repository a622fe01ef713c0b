# shellcheck shell=bash
# shellcheck source=../lib/crash-guest.bash
source "$SOURCE_ROOT/tests/lib/crash-guest.bash"

scenario_deaf_cpu() {
	insmod "$MODULES/wrecker.ko"
	record_truth
	start_tracing --set RingSize=4M
	start_workload taskset -c 0 bash -c 'echo ready; exec mixed-work 100000000'
	taskset -pc 1 $$ >/dev/null
	keep_truth
	wait_until has_caught_up
	mixed-work 3000
	echo 0 >/sys/module/wrecker/parameters/deafen
}

after_crash_deaf_cpu() {
	mkdir "$OUT/live"
	lookback recover /proc/vmcore -o "$OUT/live/snapshot.lbk"
}
