# shellcheck shell=bash
# What a scenario can use inside the emulated machine. It writes its results to $OUT, and has the empty
# folder $TEST_DIR for the rest.

set -eEuo pipefail

# shellcheck source=daemon.bash
source "$(dirname "${BASH_SOURCE[0]}")/daemon.bash"

# Everything is slow here, and polling is itself work that gets traced.
WAIT_LIMIT=180 WAIT_INTERVAL=0.5
# Vector instructions are emulated more slowly than plain ones, so OpenSSL is told that there are none.
export OPENSSL_ia32cap='~0x1000020000000000:~0x20'
DAEMON_WRAPPER=() WORKLOAD_PIDS=()

end_scenario() {
	local status=$?
	stop_workloads
	stop_daemon || status=1
	[[ ! -f ${DAEMON_LOG-} ]] || cp "$DAEMON_LOG" "$OUT"
	exit "$status"
}
trap end_scenario EXIT
trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: failed: $BASH_COMMAND" >&2' ERR
cd "$TEST_DIR"

# start_tracing [--set KEY=VALUE]...: returns once the daemon's own work no longer fills the rings.
start_tracing() {
	start_daemon --set Source=intel_pt --set RingSize=1M "$@"
	WAIT_INTERVAL=2 wait_until has_caught_up
}

# Keeps this shell, and all that it starts from now on, off CPU 1, so that nothing there overwrites the ring.
leave_cpu1_quiet() {
	taskset -pc 0 $$ >/dev/null
}

# fill_rings [COMMAND...]: laps a ring of 1 MiB on every CPU. COMMAND is a prefix for the workload.
# shellcheck disable=SC2120 # scenarios pass one
fill_rings() {
	local cpu pid pids=()
	for ((cpu = 0; cpu < $(nproc --all); cpu++)); do
		"$@" taskset -c "$cpu" mixed-work 6000 &
		pids+=($!)
	done
	for pid in "${pids[@]}"; do
		wait "$pid"
	done
}

# The machine records the truth for tracing that starts after record_truth and before keep_truth, which puts
# it in $OUT/truth. So call keep_truth before the last trigger: the freeze ends the truth.
record_truth() {
	mkdir /out/truth
}

keep_truth() {
	mv /out/truth "$OUT/truth"
}

store_has_more_than() {
	local files=("$STORE"/*.lbk)
	[[ -e ${files[0]} ]] && ((${#files[@]} > $1))
}

# export_newest NAME: copies the store's newest snapshot to $OUT/NAME/snapshot.lbk, alone in its folder.
export_newest() {
	local file newest=''
	for file in "$STORE"/*.lbk; do
		[[ $newest -nt $file ]] || newest=$file
	done
	mkdir "$OUT/$1"
	cp "$newest" "$OUT/$1/snapshot.lbk"
}

# snapshot_by_signal NAME: sends SIGUSR2, waits for the file, and exports it.
snapshot_by_signal() {
	local before=("$STORE"/*.lbk)
	[[ -e ${before[0]} ]] || before=()
	kill -USR2 "$DAEMON_PID"
	wait_until store_has_more_than "${#before[@]}"
	export_newest "$1"
}

# trace_mixed_work [--set KEY=VALUE]...: one snapshot, "full", of wrapped rings, with its truth.
trace_mixed_work() {
	record_truth
	start_tracing "$@"
	keep_truth
	fill_rings
	snapshot_by_signal full
}

# in_cgroup PATH COMMAND...
in_cgroup() (
	echo "$BASHPID" >"$1/cgroup.procs"
	exec "${@:2}"
)

# attempt NAME [--set KEY=VALUE]...: for a daemon that may refuse to start. Leaves its log and exit status in
# $OUT/NAME.log and $OUT/NAME.status, and if it did start, the snapshot NAME of the command in ATTEMPT_WORK.
attempt() {
	if start_daemon "${@:2}"; then
		"${ATTEMPT_WORK[@]}"
		snapshot_by_signal "$1"
		stop_daemon || true
	fi
	cp "$DAEMON_LOG" "$OUT/$1.log"
	echo "$DAEMON_STATUS" >"$OUT/$1.status"
	rm -rf "$STORE"
}
ATTEMPT_WORK=(mixed-work 300)
