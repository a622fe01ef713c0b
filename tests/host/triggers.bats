#!/usr/bin/env bats
# Automatic triggers, as far as they need no change to the kernel. The rest is in tests/vm and tests/long.
# shellcheck disable=SC2016 # $stack is jq's

load ../lib/common
load ../lib/control
load ../lib/triggers

setup() {
	require_recording
	cd "$BATS_TEST_TMPDIR" || return
	ulimit -c 0
	# A name and a file of its own, so that nothing else on this machine fires the triggers.
	PROGRAM=$PWD/in$$
	cp "$BUILD/tests/workloads/incident" "$PROGRAM"
	CRASH=(--set Trigger.process-crash.Enabled=yes --set "Trigger.process-crash.Filter=comm == \"in$$\"")
}

teardown() {
	local status=0
	stop_workloads
	stop_daemon || status=$?
	[[ ! ${TOP-} ]] || rmdir "$TOP"
	return "$status"
}

# start_with TEXT [ARG...]: starts the daemon with this configuration file.
start_with() {
	echo "$1" >conf
	start_daemon --config "$PWD/conf" "${@:2}"
}

@test "the built-in triggers are on by default" {
	start_daemon --set DefaultTriggers= --set Trigger.lockup.Enabled=no
	status_is '[.triggers[] | select(.state == "armed" and .why == null).name] - ["service-failure"] ==
		["oops", "warning", "hung-task", "process-crash", "rcu-stall", "oom-kill"]'
}

@test "a crash is saved with its faulting instruction and its time, and a signal that is handled is not" {
	start_daemon "${CRASH[@]}"
	run -143 "$PROGRAM" survive
	before=$(date +%s%N)
	run -139 "$PROGRAM" crash
	after=$(date +%s%N)
	file=$(saved_by process-crash)
	assert_shown "$file" '.trigger | .kind == "process-crash" and .name == "process-crash"' \
		'.trigger.detail | endswith(" died of SIGSEGV at address 0x0")' ".trigger.cause.task.comm == \"in$$\"" \
		'$stack | index("main")'
	assert_faulting_store "$file"
	assert_shown "$file" '.trigger.site | .signal == "SIGSEGV" and .address == "0x0" and .stack[0].source.line > 0 and
		(.registers | any(. == "0x0"))'
	lookback show "$file" | grep -A99 "^process-crash fired in in$$/" | grep -F "faulting_store+0x"
	time=$(tar -xOf "$file" manifest.json | jq -r .trigger.wall_time)
	((before < time && time < after))
	trigger_is process-crash '.fired == 1 and .suppressed == 0'

	lookback trim "$file" -o trimmed.lbk
	assert_faulting_store trimmed.lbk
}

@test "a function trigger fires in a thread that is created later" {
	start_workload "$PROGRAM" thread
	start_with "[Trigger call]
		Type=function
		Program=$PROGRAM
		Function=watched_function"
	kill -USR1 "$WORKLOAD_PID"
	assert_shown "$(saved_by call)" '$stack[0] == "watched_function"' \
		".trigger.cause.task | .pid == $WORKLOAD_PID and .tid != .pid"
}

is_probed_anew() {
	"$PROGRAM" slow
	has_saved slow 2
}

@test "only the slow call fires, also once the program has been replaced" {
	# In a recording of the whole machine, other programs' waits may crowd this one out.
	make_test_cgroup
	start_with "[Trigger slow]
		Type=function
		Program=$PROGRAM
		Function=serve_request
		SlowerThan=500ms" --set "CGroup=$TOP"
	bash -c 'echo $$ >"$0/cgroup.procs" && exec "$1" slow' "$TOP" "$PROGRAM"
	file=$(saved_by slow)
	assert_shown "$file" '.trigger.detail | startswith("serve_request took ")' '.trigger.cause.since <= -700e6'
	lookback calls --waits "$file" --comm "in$$" | grep 'main > serve_request > .*nanosleep'
	trigger_is slow '.fired == 1 and .suppressed == 0'

	cp "$PROGRAM" new
	mv new "$PROGRAM"
	wait_until is_probed_anew
}

@test "a tracepoint fires only where its filter holds, and Delay records the aftermath" {
	start_workload "$PROGRAM" hog
	start_with "[Trigger winch]
		Type=tracepoint
		Tracepoint=signal:signal_generate
		Filter=sig == 28 && pid == $WORKLOAD_PID
		Delay=1s"
	kill -URG "$WORKLOAD_PID"
	kill -WINCH "$WORKLOAD_PID"
	file=$(saved_by winch)
	assert_shown "$file" ".trigger.detail | test(\"^signal:signal_generate in .*sig=28 .*pid=$WORKLOAD_PID \")" \
		".trigger.cause.task.pid == $BASHPID" '[.cpus[].sample_window.until] | max > 500e6'
	trigger_is winch '.fired == 1 and .suppressed == 0'
}

@test "a hot event fires as often as its rate limit allows, and is then no longer watched" {
	start_with "[Trigger hot]
		Type=tracepoint
		Tracepoint=raw_syscalls:sys_enter
		RateLimitBurst=2"
	wait_until trigger_is hot '.saved == 2 and .state == "resting"'
	trigger_is hot '.fired == 2 and .suppressed == 200'
	kill -HUP "$DAEMON_PID"
	wait_until grep -q reloaded "$DAEMON_LOG"
	trigger_is hot '.fired == 2 and .state == "resting"'
}

crash_until_saved() {
	"$PROGRAM" abort 2>/dev/null
	trigger_is process-crash ".saved >= $1"
}

@test "a crash loop keeps its first file, and its repeats evict no request" {
	start_daemon "${CRASH[@]}" --set MaxFiles=3 --set Trigger.process-crash.RateLimitBurst=4
	take_snapshots 2
	wait_until crash_until_saved 4
	[[ $(stored_numbers) == "1 2 3 6" ]]
	trigger_is process-crash '.suppressed > 0'
	take_snapshots 1
	[[ $(stored_numbers) == "2 3 7" ]]
	run -1 lb snapshot --reason auto-process-crash
	[[ $output == *"kept for crashes and triggers"* ]]
}

@test "a flood of one user's crashes is logged, and hides no other program or user" {
	chmod o+rx . "$PROGRAM"
	cp "$PROGRAM" "in$$-db"
	start_daemon "${CRASH[@]}" --set "Trigger.process-crash.Filter=comm ~ \"in$$*\"" \
		--set Trigger.process-crash.RateLimitBurst=1
	run -134 setpriv --reuid nobody --regid nogroup --clear-groups \
		sh -c 'for i in $(seq 120); do "$0" abort; done' "./in$$"
	run -139 "./in$$-db" crash
	run -139 "$PROGRAM" crash
	wait_until trigger_is process-crash '.saved == 3'
	trigger_is process-crash '.fired == 3 and .state == "armed"'
	grep -E "in$$-db/[0-9]+ died of SIGSEGV at address 0x0: saved" "$DAEMON_LOG"
	(($(grep -cE "in$$/[0-9]+ died of SIGABRT: no snapshot" "$DAEMON_LOG") == 10))
}

@test "a trigger that cannot be armed says why, and a reload mends it" {
	start_with "[Trigger a]
		Type=tracepoint
		Tracepoint=no:such
		[Trigger b]
		Type=tracepoint
		Tracepoint=signal:signal_generate
		Filter=nonsense == 1
		[Trigger c]
		Type=function
		Program=$PROGRAM
		Function=absent"
	trigger_is a '.state == "failed" and .why == "the kernel has no tracepoint no:such"'
	trigger_is b '.why | startswith("the kernel refuses the filter nonsense == 1")'
	trigger_is c '.why | endswith("it has no function absent")'
	grep -F 'warning: the trigger a is not armed' "$DAEMON_LOG"
	lb status | grep -F 'no tracepoint no:such'

	printf '[Trigger c]\nType=function\nProgram=%s\nFunction=main\n' "$PROGRAM" >conf
	kill -HUP "$DAEMON_PID"
	wait_until status_is '[.triggers[] | select(.state != "off") | [.name, .state]] == [["c", "armed"]]'
}

@test "a snapshot that waits for its delay is taken when the daemon stops" {
	start_daemon "${CRASH[@]}" --set Trigger.process-crash.Delay=60s
	run -139 "$PROGRAM" crash
	wait_until trigger_is process-crash '.fired == 1'
	stop_daemon
	has_saved process-crash
}

@test "ExecOnSnapshot gets each file, and no shell reads its words" {
	cat >hook <<-'HOOK'
		#!/bin/bash
		{ printf '<%s>' "$@" "$LOOKBACK_TRIGGER"; zstd -qt "${@: -1}" && echo whole; } >>"$0.log"
	HOOK
	chmod +x hook
	start_daemon --set "ExecOnSnapshot=$PWD/hook 'a b' \$(touch x); *" --set SnapshotOnExit=yes
	file=$(lb snapshot)
	wait_until status_is '.hook == {run: 1, failed: 0, dropped: 0}'
	stop_daemon
	[[ $(head -n 1 hook.log) == "<a b><\$(touch><x);><*><$file><request>whole" ]]
	[[ $(tail -n 1 hook.log) == *'-exit.lbk><exit>whole' ]]
}

is_gone() {
	[[ ! -e /proc/$1 || $(<"/proc/$1/stat") == *') Z '* ]]
}

@test "a command that hangs is killed with its children, and holds up no snapshot" {
	printf '#!/bin/sh\ntrap "" TERM\nsleep 1000 &\necho $! >"$0.pid"\nwait\n' >hook
	chmod +x hook
	start_daemon --set "ExecOnSnapshot=$PWD/hook" --set ExecTimeout=1s
	take_snapshots 1
	wait_until test -s hook.pid
	child=$(<hook.pid)
	rm hook
	take_snapshots 1
	wait_until status_is '.hook.failed == 2'
	wait_until is_gone "$child"
	grep 'killed after ExecTimeout' "$DAEMON_LOG"
	grep 'hook failed on .*No such file' "$DAEMON_LOG"
}
