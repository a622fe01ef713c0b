# shellcheck shell=bash
# shellcheck source=../lib/cpu1-windows.bash
source "$SOURCE_ROOT/tests/lib/cpu1-windows.bash"

# The sideband ring is full before the modules change places.
replace_looper_unseen() {
	record-flood names 25000
	rmmod looper
	insmod "$MODULES/successor.ko"
}

lose_records() {
	run_looper
	behind_daemons_back on_cpu 0 replace_looper_unseen
	let_recorder_copy
	set_parameter successor run 50
}

scenario_missed() {
	trace_cpu1
	in_window brief_module behind_daemons_back change_brief_module
	insmod "$MODULES/looper.ko"
	let_recorder_copy
	rmmod looper
	in_window early_code change_early_module_code
	in_window brief_bpf behind_daemons_back change_bpf_trampoline
	in_window init_text behind_daemons_back load_and_run_looper
	in_window lost_records lose_records
	rmmod successor
}

outlive_journal() {
	set_parameter looper detour 1
	on_cpu 0 record-flood names 12000
	let_recorder_copy
	set_parameter looper run 50
}

scenario_short_journal() {
	insmod "$MODULES/looper.ko"
	trace_cpu1 --set JournalSize=512K
	in_window old outlive_journal
	rmmod looper
}

scenario_short_switch_ring() {
	leave_cpu1_quiet
	record_truth
	start_tracing --set Trace=user --set CPUs=1 --set RingSize=4M
	taskset -c 1 record-flood switches 14000
	taskset -c 1 mixed-work 100
	close_window old
}

scenario_kcore_denied() {
	# shellcheck disable=SC2034 # launch_daemon uses it
	DAEMON_WRAPPER=(setpriv --bounding-set -sys_rawio)
	trace_cpu1
	in_window denied mixed-work 10
}

scenario_hidden_addresses() {
	local before
	before=$(</proc/sys/kernel/kptr_restrict)
	echo 2 >/proc/sys/kernel/kptr_restrict
	start_daemon --set Source=sampling --set Trace=kernel --set SampleFrequency=499
	insmod "$MODULES/successor.ko"
	set_parameter successor run 3000000
	snapshot_by_signal samples
	rmmod successor
	echo "$before" >/proc/sys/kernel/kptr_restrict
}
