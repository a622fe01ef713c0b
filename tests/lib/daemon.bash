# shellcheck shell=bash
# Runs a private daemon for a test. Plain bash: bats files and scripts in the emulated machine both use it.

SOURCE_ROOT=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
BUILD=$(realpath -m "${BUILD:-$SOURCE_ROOT/build}")
export BUILD PATH=$BUILD:$BUILD/tests/workloads:$BUILD/tests/vm:$PATH
# No test asks a server that it has not set up.
unset DEBUGINFOD_URLS

# wait_until COMMAND...: polls until COMMAND succeeds; fails after $WAIT_LIMIT seconds.
wait_until() {
	local limit=${WAIT_LIMIT:-30}
	local deadline=$((SECONDS + limit))
	until "$@"; do
		if ((SECONDS >= deadline)); then
			echo "still false after $limit s: $*" >&2
			return 1
		fi
		sleep "${WAIT_INTERVAL:-0.05}"
	done
}

# jq 1.6 takes no input at all for success, so `COMMAND | jq -e` would pass when COMMAND fails. Later ones exit 4.
jq() {
	local result status=0
	if [[ $1 != -e* && $1 != -se ]]; then
		command jq "$@"
		return
	fi
	result=$(command jq "$@") || status=$?
	[[ $result ]] || return $((status ? status : 4))
	printf '%s\n' "$result"
	return "$status"
}

has_exited() {
	! kill -0 "$1" 2>/dev/null
}

lb() {
	lookback --socket "$SOCKET" "$@"
}

# Chooses the private paths, under $TEST_DIR or else the bats test's or file's temporary folder.
# DAEMON_ARGS is for tests that run lookbackd themselves.
prepare_daemon() {
	local dir=${TEST_DIR:-${BATS_TEST_TMPDIR:-$BATS_FILE_TMPDIR}}
	mkdir -p "$dir"
	export STORE=$dir/store CACHE=${SHARED_CACHE:-$dir/cache} SOCKET=$dir/socket DAEMON_LOG=$dir/daemon.log
	DAEMON_ARGS=(--config /dev/null --set "Store=$STORE" --set "Cache=$CACHE" --set "Socket=$SOCKET"
		--set "CodeWait=${WAIT_LIMIT:-30}s" --set DefaultTriggers=no)
}

# launch_daemon [ARG...]: starts lookbackd and does not wait. The array DAEMON_WRAPPER may hold a command that
# execs it, such as prlimit.
launch_daemon() {
	prepare_daemon
	# bats waits for whoever holds its descriptor 3.
	"${DAEMON_WRAPPER[@]}" lookbackd "${DAEMON_ARGS[@]}" "$@" >"$DAEMON_LOG" 2>&1 3>&- &
	export DAEMON_PID=$!
}

daemon_has_settled() {
	has_exited "$DAEMON_PID" || { [[ -S $SOCKET ]] && daemon-status "$SOCKET" &>/dev/null; }
}

# start_daemon [--set KEY=VALUE]...: returns once it records. If it exits instead, prints its log, sets
# DAEMON_STATUS and fails.
start_daemon() {
	launch_daemon "$@"
	wait_until daemon_has_settled && ! has_exited "$DAEMON_PID" && return
	stop_daemon && cat "$DAEMON_LOG" >&2
	return 1
}

# Whether the daemon has copied all the code that it knows of.
has_caught_up() {
	local status
	status=$(daemon-status "$SOCKET" settled) &&
		[[ $status =~ \"pending\":\ ?0 && $status =~ \"reading_kernel\":\ ?false ]]
}

# Ends the daemon, if there is one. Unless it exits 0, which a sanitizer's finding prevents, prints its log and
# fails. Sets DAEMON_STATUS.
stop_daemon() {
	local pid=${DAEMON_PID-}
	[[ $pid ]] || return 0
	DAEMON_PID='' DAEMON_STATUS=0
	kill -TERM "$pid" 2>/dev/null || true
	wait_until has_exited "$pid" || kill -KILL "$pid"
	wait "$pid" || DAEMON_STATUS=$?
	((DAEMON_STATUS == 0)) && return
	echo "lookbackd exited with status $DAEMON_STATUS:" >&2
	cat "$DAEMON_LOG" >&2
	return 1
}

# start_workload COMMAND...: runs it in the background until stop_workloads, and returns once it has printed
# "ready". Sets WORKLOAD_PID.
start_workload() {
	local output
	output=$(mktemp -p "${TEST_DIR:-${BATS_TEST_TMPDIR:-$BATS_FILE_TMPDIR}}")
	"$@" >"$output" 3>&- &
	WORKLOAD_PID=$!
	WORKLOAD_PIDS+=("$WORKLOAD_PID")
	wait_until grep -qx ready "$output"
}

stop_workloads() {
	local pid
	for pid in "${WORKLOAD_PIDS[@]}"; do
		kill "$pid" 2>/dev/null || true
		kill -CONT "$pid" 2>/dev/null || true
		wait "$pid" 2>/dev/null || true
	done
	WORKLOAD_PIDS=()
}
