# shellcheck shell=bash
# machine: --baud 115200
# timeout: 1200
# shellcheck source=../lib/crash-guest.bash
source "$SOURCE_ROOT/tests/lib/crash-guest.bash"
# shellcheck source=../lib/triggers-guest.bash
source "$SOURCE_ROOT/tests/lib/triggers-guest.bash"

RTIT_CTL=0x570 RTIT_STATUS=0x571

read_msr() {
	dd if="/dev/cpu/$1/msr" bs=8 count=1 skip=$(($2)) iflag=skip_bytes status=none | od -An -td8
}

# By the CPU's own word: TraceEn is set, and Stopped is not.
is_tracing() {
	(($(read_msr "$1" $RTIT_CTL) & 1 && !($(read_msr "$1" $RTIT_STATUS) & 32)))
}

fill_ring() {
	taskset -c 1 mixed-work 15000
}

start_with_every_trigger() {
	cp "$BUILD/tests/workloads/incident" .
	start_watching --set RingSize=4M <<-CONF
		[Trigger process-crash]
		Enabled=yes
		[Trigger warning]
		Enabled=yes
		[Trigger oops]
		Enabled=yes
		RateLimitBurst=1
		RateLimitInterval=1h
		[Trigger tracepoint]
		Type=tracepoint
		Tracepoint=signal:signal_generate
		Filter=sig == 28
		RateLimitBurst=1
		[Trigger kernel-call]
		Type=function
		Function=__x64_sys_syncfs
		RateLimitBurst=1
		[Trigger kernel-slow]
		Type=function
		Function=trouble_sleep
		SlowerThan=500ms
		[Trigger user-call]
		Type=function
		Program=$PWD/incident
		Function=watched_function
		[Trigger user-slow]
		Type=function
		Program=$PWD/incident
		Function=serve_request
		SlowerThan=500ms
	CONF
	lb doctor --json >"$OUT/doctor.json"
	dmesg --console-level debug
}

fire_every_trigger() {
	taskset -c 1 ./incident crash || keep process-crash
	taskset -c 1 flood signals 1
	keep tracepoint
	taskset -c 1 flood calls 1
	keep kernel-call
	make_trouble sleep 700
	keep kernel-slow
	start_workload taskset -c 1 ./incident thread
	kill -USR1 "$WORKLOAD_PID"
	keep user-call
	taskset -c 1 ./incident slow
	keep user-slow
	make_trouble warn 0
	keep warning
	fill_ring
	make_trouble oops 0 || keep oops
}

# An oops stops the trace even if its trigger's limit is spent, since a panic may follow.
cause_no_snapshot() {
	local kind cpu
	for kind in handled signals calls; do
		taskset -c 1 flood "$kind" 10000
		for cpu in 0 1; do
			is_tracing "$cpu"
		done
	done
	make_trouble oops 0 || wait_until is_tracing 1
	snapshot_by_signal suppressed
	daemon-status "$SOCKET" >"$OUT/status-after.json"
}

scenario_stops() {
	modprobe msr
	insmod "$MODULES/trouble.ko"
	start_with_every_trigger
	# CPU 0 writes the snapshots, and its truth would be gigabytes.
	record_truth
	ln -s /dev/null /out/truth/cpu0
	snapshot_by_signal before
	fire_every_trigger
	cause_no_snapshot
	keep_truth
	wait_until has_caught_up
	sysctl -q kernel.panic_on_oops=1
	fill_ring
	make_trouble oops 0
}

after_crash_stops() {
	save_flattened
}
