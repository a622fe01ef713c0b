# shellcheck shell=bash
# timeout: 3000
# Snapshots by lookbackd and by perf, with all CPUs busy. The kernel's own tracepoints time both alike: the signal,
# and each write to the register that turns the trace on and off.

# shellcheck source=busy.bash
source "$SOURCE_ROOT/tests/bench/busy.bash"

TRACING=/sys/kernel/tracing ROUNDS=11 RING_KIB=4096
# Long enough for the load to lap the rings.
LAP=6

watch_kernel() {
	mountpoint -q $TRACING || mount -t tracefs none $TRACING
	echo mono >$TRACING/trace_clock
	echo 'msr == 0x570' >$TRACING/events/msr/write_msr/filter
	echo 'sig == 12' >$TRACING/events/signal/signal_generate/filter
	printf '%s\n' msr:write_msr signal:signal_generate >$TRACING/set_event
	: >$TRACING/trace
}

# keep_events NAME
keep_events() {
	: >$TRACING/set_event
	cat $TRACING/trace >"$OUT/$1.events"
}

# timed NAME COMMAND...: adds a line with its start and end to NAME.times.
timed() {
	local start=$EPOCHREALTIME
	"${@:2}"
	echo "$start $EPOCHREALTIME" >>"$OUT/$1.times"
}

signal_and_await_file() {
	local line=''
	kill -USR2 "$DAEMON_PID"
	# Where only the freeze is timed, the load need not slow the rest.
	[[ ! ${ONLY_FREEZE-} ]] || { sleep 2 && kill -STOP "${WORKLOAD_PIDS[@]}"; }
	until [[ $line == *': saved '* ]]; do
		read -r -u "$LOG" line
	done
	[[ ! ${ONLY_FREEZE-} ]] || kill -CONT "${WORKLOAD_PIDS[@]}"
}

lookback_rounds() {
	local round
	start_tracing --set "RingSize=${RING_KIB}K"
	mkfifo log
	tail -f --pid "$DAEMON_PID" "$DAEMON_LOG" >log &
	exec {LOG}<log
	keep_cpus_busy
	sleep $LAP
	signal_and_await_file
	watch_kernel
	for ((round = 0; round < ROUNDS; round++)); do
		sleep $LAP
		timed lookback signal_and_await_file
	done
	keep_events lookback
	export_newest lookback
	stop_daemon
}

# start_perf ARG...: returns once it records.
start_perf() {
	rm -rf perf.data ready
	HOME=$PWD perf record -q -a -e intel_pt// "-m,${RING_KIB}K" "$@" -- sh -c ': >ready; exec sleep 3000' &
	PERF=$!
	wait_until test -e ready
}

stop_perf() {
	kill -INT "$PERF"
	wait "$PERF" || (($? == 128 + 15 || $? == 128 + 2))
}

has_grown_past() {
	(($(stat -c %s perf.data) > $1))
}

perf_rounds() {
	local round size
	# On more CPUs than the host has cores, perf takes minutes to start beside the load.
	kill -STOP "${WORKLOAD_PIDS[@]}"
	start_perf -S -N -B
	kill -CONT "${WORKLOAD_PIDS[@]}"
	watch_kernel
	for ((round = 0; round < ROUNDS; round++)); do
		sleep $LAP
		size=$(stat -c %s perf.data)
		kill -USR2 "$PERF"
		[[ ! ${ONLY_FREEZE-} ]] || { sleep 2 && kill -STOP "${WORKLOAD_PIDS[@]}"; }
		wait_until has_grown_past $((size + $(nproc) * RING_KIB * 975))
		[[ ! ${ONLY_FREEZE-} ]] || kill -CONT "${WORKLOAD_PIDS[@]}"
	done
	sleep $LAP
	keep_events perf
	stop_perf
}

make_bundle() {
	stop_perf
	HOME=$PWD /usr/lib/perf-core/perf-archive perf.data >/dev/null
}

# Once only, since it takes minutes. The first recording fills perf's cache.
bundle_round() {
	start_perf -Se --kcore
	stop_perf
	start_perf -Se --kcore
	sleep $LAP
	timed perf make_bundle
	mkdir "$OUT/bundle"
	mv perf.data perf.data.tar.bz2 "$OUT/bundle"
}

scenario_snapshots() {
	lookback_rounds
	chrt --fifo 1 "$BUILD/tests/bench/copy-time" >"$OUT/copy-time"
	perf_rounds
	bundle_round
}

# For more CPUs than the host may have cores. A ring's size has no bearing on its freeze.
scenario_delay() {
	RING_KIB=256 ONLY_FREEZE=yes
	lookback_rounds
	perf_rounds
}
