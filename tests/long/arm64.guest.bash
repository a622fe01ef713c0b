# shellcheck shell=bash
# machine: arm64
# The daemon on arm64, which has a PMU and no trace unit.

# shellcheck source=../lib/triggers.bash
source "$SOURCE_ROOT/tests/lib/triggers.bash"

# keep NAME: exports the trigger's first file.
keep() {
	mkdir "$OUT/$1"
	cp "$(saved_by "$1")" "$OUT/$1/snapshot.lbk"
}

is_armed() {
	[[ $(daemon-status "$SOCKET") != *'"arming"'* ]]
}

start_sampling() {
	# The kernel would lower the highest sampling rate, because an interrupt takes so long here.
	sysctl -q kernel.perf_cpu_time_max_percent=0
	start_daemon "$@"
	wait_until has_caught_up
	wait_until is_armed
}

run_server() {
	start_workload sleepy-server
	wait_until grep -q '^State:.S' "/proc/$WORKLOAD_PID/status"
}

scenario_defaults() {
	ulimit -c 0
	start_sampling --set DefaultTriggers=yes
	hot-loop 0.5
	dd if=/dev/urandom of=/dev/null bs=1M count=8
	run_server
	date +%s%N >"$OUT/before"
	incident crash || date +%s%N >"$OUT/after"
	keep process-crash
	env -C "$OUT/process-crash" lookback tree snapshot.lbk >"$OUT/tree"
	cat /proc/kallsyms >"$OUT/kallsyms"
}

scenario_dwarf() {
	start_sampling --set Unwind=dwarf --set SampleFrequency=499
	no-frames 1
	run_server
	snapshot_by_signal stacks
}

# QEMU's counter goes on while a CPU is idle. One that leaves out the kernel stops then, as a real one does.
scenario_tenth() {
	local code
	# The CPUs take turns on one clock, so while both are busy, each loses samples.
	leave_cpu1_quiet
	for code in both user; do
		start_sampling --set "Trace=$code" --set Precise=yes --set SampleFrequency=499
		taskset -c 1 part-time 5
		snapshot_by_signal "$code"
		stop_daemon
	done
}

scenario_probes() {
	cat >conf <<-CONF
		[Trigger call]
		Type=function
		Function=__arm64_sys_syncfs
		[Trigger slow]
		Type=function
		Function=__arm64_sys_clock_nanosleep
		SlowerThan=650ms
		[Trigger user-call]
		Type=function
		Program=$PWD/incident
		Function=watched_function
	CONF
	cp "$BUILD/tests/workloads/incident" .
	start_sampling --config "$PWD/conf"
	sync --file-system .
	keep call
	./incident slow
	keep slow
	start_workload ./incident thread
	kill -USR1 "$WORKLOAD_PID"
	keep user-call
}

have_all_fired() {
	daemon-status "$SOCKET" | jq -e 'all(.triggers[]; .state != "armed" or .fired > 0)'
}

# time_functions PROGRAM FUNCTION...: leaves what it prints, unwatched and watched, and the triggers' counts.
time_functions() {
	local function
	cp "$OUT/../programs/$1" .
	for function in "${@:2}"; do
		printf '[Trigger %s]\nType=function\nProgram=%s\nFunction=%s\nSlowerThan=500ms\n' \
			"${function//[._]/-}" "$PWD/$1" "$function"
	done >conf
	"./$1" >"$OUT/expected"
	start_sampling --config "$PWD/conf"
	"./$1" >"$OUT/printed"
	wait_until have_all_fired
	daemon-status "$SOCKET" >"$OUT/status.json"
}

scenario_timing_cxx() {
	time_functions c++ throws catches jumps swaps grows tail_calls goes_cold switches looks_back ends_in_library \
		waits_in_library
}

scenario_timing_go() {
	time_functions go main.panics main.recovers main.grows
}

scenario_timing_odd() {
	time_functions odd loops leaves_if has_cold_part
}

scenario_selftest() {
	lookback selftest --json >"$OUT/report.json"
	lookback doctor >"$OUT/doctor"
}

# Those that qemu-user cannot run.
scenario_unit() {
	local name
	for name in freeze process-memory sideband-rings tracker; do
		CMOCKA_MESSAGE_OUTPUT=TAP "$BUILD/tests/unit/test-$name" >"$OUT/$name.tap" 2>&1
	done
}
