#!/usr/bin/env bats
# The daemon's start, signals, limits and command mode.
load ../lib/common

setup() {
	require_recording
	prepare_daemon
}

status_is() {
	lb status --json | jq -e "$1"
}

manifest_is() {
	tar -xOf "$1" manifest.json | jq -e "$2"
}

# The newer of two snapshots has, at the start of a CPU's samples, all those of the older.
assert_history_kept() {
	local member total=0 size
	for member in $(tar -tf "$1" | grep /samples); do
		size=$(tar -xOf "$1" "$member" | wc -c)
		cmp -n "$size" <(tar -xOf "$1" "$member") <(tar -xOf "$2" "$member")
		total=$((total + size))
	done
	((total > 0))
}

blocks_sigusr2() {
	[[ $(<"/proc/$1/comm") == lookbackd ]] && ((0x$(awk '/^SigBlk/ { print $2 }' "/proc/$1/status") & 1 << 11))
}

@test "auto says which source it chose and why, and the snapshot names the hot function's callers" {
	[[ ! -e /sys/bus/event_source/devices/intel_pt ]] || skip "this machine has Intel PT"
	start_daemon
	status_is '.recording and .source == "sampling" and (.why | test("Intel PT"))'
	grep 'no hardware trace: .*Intel PT' "$DAEMON_LOG"
	hot-loop 0.3
	run -0 lookback dump --samples "$(lb snapshot)"
	[[ $output == *hot_function*inner_caller*outer_caller*main* ]]
}

@test "SIGUSR2 during start-up is served, and names its sender" {
	mkfifo "$BATS_TEST_TMPDIR/config"
	launch_daemon --config "$BATS_TEST_TMPDIR/config"
	wait_until blocks_sigusr2 "$DAEMON_PID"
	kill -USR2 "$DAEMON_PID"
	: >"$BATS_TEST_TMPDIR/config"
	wait_until status_is '.snapshots.taken == 1'
	manifest_is "$STORE"/*-signal.lbk ".trigger.detail | test(\"^SIGUSR2 from .+/$BASHPID$\")"
}

@test "a trigger right after readiness is served even if SIGTERM follows at once" {
	start_daemon --set SnapshotOnExit=yes
	kill -USR2 "$DAEMON_PID"
	stop_daemon
	manifest_is "$STORE"/*-signal.lbk '.trigger.kind == "signal"'
	manifest_is "$STORE"/*-exit.lbk '.trigger.detail | startswith("SIGTERM from")'
	[[ ! -e $SOCKET ]]
}

@test "neither a snapshot nor a reload consumes the history" {
	local config=$BATS_TEST_TMPDIR/config first
	: >"$config"
	start_daemon --config "$config"
	hot-loop 0.2
	first=$(lb snapshot)
	assert_history_kept "$first" "$(lb snapshot)"

	echo MemoryMax=4G >"$config"
	kill -HUP "$DAEMON_PID"
	wait_until status_is '.memory.max == 4294967296'
	echo SampleFrequency=fast >"$config"
	kill -HUP "$DAEMON_PID"
	wait_until status_is '.memory.max == 4294967296 and any(.warnings[]; test("reload failed.*SampleFrequency"))'
	assert_history_kept "$first" "$(lb snapshot)"

	echo SampleFrequency=49 >"$config"
	kill -HUP "$DAEMON_PID"
	wait_until status_is '.sample_frequency == 49'
	manifest_is "$(lb snapshot)" '.recorder.sample_frequency == 49'
}

@test "rings shrink to MemoryMax, and say so" {
	start_daemon --set MemoryMax=16M --set SampleFrequency=999 --set CPUs=0
	status_is '.memory.used <= .memory.max and any(.warnings[]; test("sample rings shrunk.*MemoryMax"))'
}

@test "under a memlock limit of 64 KiB the rings shrink, and the limit is named" {
	# shellcheck disable=SC2034 # launch_daemon uses it
	DAEMON_WRAPPER=(prlimit --memlock=65536 setpriv --bounding-set -ipc_lock)
	start_daemon
	status_is 'any(.warnings[]; test("shrunk.*RLIMIT_MEMLOCK.*64 KiB"))'
	lookback check "$(lb snapshot)"
}

@test "a low soft limit on descriptors is raised, and a low hard one is reported" {
	run -1 timeout 60 prlimit --nofile=16 lookbackd "${DAEMON_ARGS[@]}"
	[[ $output == *RLIMIT_NOFILE* || $output == *"Too many open files"* ]]
	# shellcheck disable=SC2034 # launch_daemon uses it
	DAEMON_WRAPPER=(prlimit --nofile=16:)
	start_daemon
	lb snapshot
}

@test "every source and Trace records, or is refused with the reason" {
	local source trace
	for source in auto sampling intel_pt coresight; do
		for trace in both kernel user; do
			if start_daemon --set "Source=$source" --set "Trace=$trace" --set CycleAccurate=yes; then
				status_is ".trace == \"$trace\""
				lookback check "$(lb snapshot)"
				stop_daemon
			else
				[[ $DAEMON_STATUS == 1 && $source != auto && $source != sampling ]]
				grep "cannot use $source: ." "$DAEMON_LOG"
			fi
		done
	done
}

@test "wrong usage of the daemon exits 2" {
	local arguments
	for arguments in --nonsense --config --set=x true --; do
		run -2 lookbackd "$arguments"
		[[ $output == *usage:* ]]
	done
}

@test "a command's status is passed on, and its exit or crash is saved" {
	run -7 lookbackd "${DAEMON_ARGS[@]}" -- sh -c 'hot-loop 0.2; exit 7'
	run -0 lookback dump --samples "${output##*saved }"
	[[ $output == *hot_function* ]]
	run -139 lookbackd "${DAEMON_ARGS[@]}" -- sh -c 'ulimit -c 0; kill -SEGV $$'
	manifest_is "${output##*saved }" '.trigger.kind == "crash" and (.trigger.detail | endswith("SIGSEGV"))'
	run -127 lookbackd "${DAEMON_ARGS[@]}" -- no-such-command
	[[ $output == *"cannot run no-such-command"* ]]
}

# in_terminal ACTION: records a hung command as the leader of a terminal's session, on which Python then runs ACTION.
in_terminal() {
	python3 - "$1" lookbackd "${DAEMON_ARGS[@]}" -- sh -c 'ulimit -c 0; echo ready; exec sleep 100' <<-'PYTHON'
		import os, pty, signal, sys
		pid, terminal = pty.fork()
		if pid == 0:
		    for number in signal.SIGINT, signal.SIGQUIT, signal.SIGHUP:
		        signal.signal(number, signal.SIG_DFL)
		    os.execvp(sys.argv[2], sys.argv[2:])
		seen = b''
		while b'ready\r' not in seen:
		    seen += os.read(terminal, 4096)
		exec(sys.argv[1])
		sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
	PYTHON
}

@test "whatever ends a hung command leaves its snapshot" {
	local -A actions=([QUIT]='os.write(terminal, b"\x1c")' [INT]='os.write(terminal, b"\x03")' [HUP]='os.close(terminal)'
		[ABRT]='os.killpg(pid, signal.SIGABRT)' [ALRM]='os.kill(pid, signal.SIGALRM)')
	for name in "${!actions[@]}"; do
		run "-$((128 + $(kill -l "$name")))" in_terminal "${actions[$name]}"
		# A signal that dumps core is seen as it is delivered, if the recorder may use BPF.
		manifest_is "$STORE"/*.lbk ".trigger.detail | test(\"(killed by|died of) SIG$name( from .*)?$\")"
		rm "$STORE"/*.lbk
	done
}

@test "a stray signal does not end the daemon, and SIGQUIT ends it in order" {
	start_daemon --set SnapshotOnExit=yes
	kill -USR1 "$DAEMON_PID"
	wait_until grep -q 'SIGUSR1 is ignored' "$DAEMON_LOG"
	kill -QUIT "$DAEMON_PID"
	wait_until has_exited "$DAEMON_PID"
	manifest_is "$STORE"/*-exit.lbk '.trigger.detail | startswith("SIGQUIT")'
}

@test "a command inherits the signal state, limits and descriptors that it would without us" {
	local odd=(prlimit --nofile=200: env --ignore-signal=HUP --block-signal=ALRM)
	local state=(grep -hE '^(Sig(Blk|Ign)|Umask|Max |[0-9]+$)' /proc/self/{status,limits,oom_score_adj})
	diff <("${odd[@]}" "${state[@]}") <("${odd[@]}" lookbackd "${DAEMON_ARGS[@]}" -- "${state[@]}")
	[[ $(ls /proc/self/fd <&- 2>&-) == "$(lookbackd "${DAEMON_ARGS[@]}" -- ls /proc/self/fd <&- 2>&-)" ]]
}

@test "a user without privileges or a home records a command into the working folder" {
	((EUID == 0 && $(</proc/sys/kernel/perf_event_paranoid) <= 2)) || skip "the kernel lets only root record"
	cd "$BATS_TEST_TMPDIR"
	chmod o+x "$BATS_RUN_TMPDIR"
	cp "$BUILD/lookbackd" "$BUILD/tests/workloads/hot-loop" .
	chown nobody .
	run -0 setpriv --reuid nobody --regid nogroup --clear-groups env -i ./lookbackd -- ./hot-loop 0.2
	[[ ${output##*saved } == "$PWD"/*.lbk ]]
	run -0 lookback dump --samples ./*.lbk
	[[ $output == *hot_function* ]]
}
