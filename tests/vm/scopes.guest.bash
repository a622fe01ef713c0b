# shellcheck shell=bash

scenario_kernel_only() {
	trace_mixed_work --set Trace=kernel
}

scenario_user_only() {
	trace_mixed_work --set Trace=user
}

scenario_address_filter() {
	local start end
	{ read -r start _ && read -r end _; } < <(grep -A 1 -m 1 ' pipe_read$' /proc/kallsyms)
	# These branches repeat, so only a ring that has not wrapped can be placed in the truth.
	trace_mixed_work --set RingSize=32M --set "AddressFilter=pipe_write,$start-$(printf %x $((0x$end - 1)))"
}

scenario_cgroup() {
	local group=/sys/fs/cgroup/traced
	mkdir "$group"
	record_truth
	start_tracing --set "CGroup=$group"
	start_workload hot-loop
	fill_rings in_cgroup "$group"
	keep_truth
	snapshot_by_signal full
}

scenario_command() {
	start_workload hot-loop
	prepare_daemon
	record_truth
	lookbackd "${DAEMON_ARGS[@]}" --set Source=intel_pt --set RingSize=1M -- mixed-work 1000
	keep_truth
	export_newest exit
}

scenario_unprivileged_command() {
	local paranoid status=0
	unset SHARED_CACHE
	prepare_daemon
	# The build may be in a folder that only its owner can enter.
	cp "$BUILD/lookbackd" "$BUILD/tests/workloads/mixed-work" .
	chown nobody .
	paranoid=$(</proc/sys/kernel/perf_event_paranoid)
	echo 2 >/proc/sys/kernel/perf_event_paranoid
	record_truth
	setpriv --reuid nobody --regid nogroup --clear-groups ./lookbackd "${DAEMON_ARGS[@]}" \
		--set Source=intel_pt --set Trace=user --set RingSize=256K -- ./mixed-work 1000 || status=$?
	echo "$paranoid" >/proc/sys/kernel/perf_event_paranoid
	((status == 0))
	keep_truth
	export_newest exit
}
