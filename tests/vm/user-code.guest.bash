# shellcheck shell=bash
# Only CPU 1 is traced, and only the workloads run there. Each takes a name by which the tests know it.

# shellcheck source=../lib/secrets.bash
source "$SOURCE_ROOT/tests/lib/secrets.bash"

WORKLOADS=$BUILD/tests/workloads

trace_cpu1() {
	leave_cpu1_quiet
	record_truth
	# Timing packets alone take 0.2 MiB a second, and the ring must not wrap on a slow host.
	start_tracing --set CPUs=1 --set RingSize=64M "$@"
}

traced() {
	taskset -c 1 "$@"
}

start_traced() {
	start_workload taskset -c 1 "$@"
}

finish() {
	keep_truth
	snapshot_by_signal all
}

# add_probe p|r FUNCTION
add_probe() {
	local address
	address=$(nm probed | awk -v name="$2" '$3 == name { print $1 }')
	printf '%s:lookback/%s %s:0x%x\n' "$1" "$1_$2" "$PWD/probed" $((0x$address - 0x400000)) >>"$TRACING/uprobe_events"
}

scenario_processes() {
	TRACING=/sys/kernel/tracing
	[[ -e $TRACING/uprobe_events ]] || mount -t tracefs tracefs $TRACING
	cp "$WORKLOADS/code-changes" probed
	add_probe p probed_caller
	add_probe p probed_leaf
	add_probe r probed_leaf
	echo 1 >$TRACING/events/lookback/enable

	trace_cpu1
	traced code-changes fork "$WORKLOADS/version-one"
	traced code-changes vfork "$WORKLOADS/version-two"
	traced code-changes reuse-pid "$WORKLOADS"/version-{one,two}
	start_traced compat32
	start_traced ./probed probed
	finish

	cat $TRACING/uprobe_profile >"$OUT/probe-hits"
	echo 0 >$TRACING/events/lookback/enable
	: >$TRACING/uprobe_events
}

# start_contained VERSION: runs it as box/program, in a mount namespace of its own.
start_contained() {
	# shellcheck disable=SC2016 # the new shell expands them
	start_workload unshare -m sh -c 'mount --bind "$1" box && exec taskset -c 1 box/program "in-$1" stay' sh "$1"
}

scenario_files() {
	local version
	mkdir box one two
	for version in one two; do
		cp "$WORKLOADS/version-$version" $version/program
	done
	cp "$WORKLOADS/version-one" replaced
	cp "$WORKLOADS/version-two" deleted

	trace_cpu1 --set Trace=user
	traced code-changes reuse-address "$WORKLOADS"/version-{one,two}.so
	traced version-one twin-one
	traced version-two twin-two
	traced version-bare bare
	traced ./replaced before
	start_traced ./deleted deleted stay
	rm deleted
	start_contained one
	start_contained two
	start_traced code-changes memfd "$WORKLOADS/version-two"
	wait_until has_caught_up
	stop_workloads
	rm -r one two
	cp "$WORKLOADS/version-two" replaced
	traced ./replaced after

	start_traced code-changes patch "$WORKLOADS/version-one.so"
	rm -f /tmp/perf-*.map
	for version in once shared forked; do
		start_traced jit jit-$version
	done
	finish
}

scenario_gaps() {
	cp "$WORKLOADS/version-one.so" overwritten.so
	rm -f /tmp/perf-*.map
	trace_cpu1 --set Trace=user --set MaxObject=4M
	start_traced code-changes overwrite ./overwritten.so "$WORKLOADS/version-two.so"
	local overwriter=$WORKLOAD_PID
	start_traced jit jit-rewritten
	start_traced jit jit-remapped
	traced code-changes call "$WORKLOADS/version-large.so"
	wait_until has_caught_up
	kill -USR1 "$overwriter"
	wait "$overwriter"
	finish
}

scenario_secrets() {
	rm -f /tmp/perf-*.map
	leave_cpu1_quiet
	start_tracing --set CPUs=1 --set RingSize=64M
	start_keepers taskset -c 1
	wait_until has_caught_up
	snapshot_by_signal all
	cp -r "$CACHE" "$OUT/cache"
}
