# shellcheck shell=bash

scenario_stripped() {
	strip -o program "$BUILD/tests/workloads/mangled-names"
	prepare_daemon
	record_truth
	lookbackd "${DAEMON_ARGS[@]}" --set Source=intel_pt --set Trace=user --set RingSize=1M -- ./program once
	keep_truth
	export_newest exit
}
