#!/usr/bin/env bats
# Crashes that a runtime handles first, those that another tool would hide, and those of a recorded command.
# shellcheck disable=SC2016 # $stack is jq's

load ../lib/common
load ../lib/triggers

setup() {
	require_recording
	cd "$BATS_TEST_TMPDIR" || return
	ulimit -c 0
	# Names of their own, so that nothing else on this machine fires the trigger.
	NAME=c$$
}

watch_crashes() {
	start_daemon --set Trigger.process-crash.Enabled=yes --set "Trigger.process-crash.Filter=comm ~ \"$NAME-*\"" \
		--set Trigger.process-crash.RateLimitBurst=10 --set Trace=user "$@"
	trigger_is process-crash '.state == "armed" and .why == null'
}

# run_as SUFFIX STATUS PROGRAM ARG...: under a name of its own, which has its own rate limit.
run_as() {
	ln -s "$(command -v "$3")" "$NAME-$1"
	run "-$2" "./$NAME-$1" "${@:4}"
}

# file_of SUFFIX: waits for the snapshot of that program's crash.
file_of() {
	wait_until grep -q "$NAME-$1/.*: saved " "$DAEMON_LOG" && sed -n "s|.*$NAME-$1/.*: saved ||p" "$DAEMON_LOG"
}

@test "a fault whose handler ends the process is the incident, and one that is recovered from is none" {
	watch_crashes
	run_as a 1 caught-fault recover
	run_as b 1 caught-fault repair
	run_as c 134 caught-fault recover-abort
	assert_shown "$(file_of c)" '.trigger.detail | test("/[0-9]+ died of SIGABRT$")' \
		'.trigger.cause.stack | length > 0 and all(.address | test("^0xffff.{12}") | not)'
	for way in 'abort 134 died of SIGABRT' 'raise 139 died of SIGSEGV' 'kill 139 died of SIGSEGV' \
		'exit 3 exited with status 3'; do
		read -r mode code end <<<"$way"
		run_as "$mode" "$code" caught-fault "$mode"
		assert_shown "$(file_of "$mode")" '$stack[0] == "faulting_store" and ($stack | index("work"))' \
			".trigger.detail | test(\" caught SIGSEGV at address 0x10, and $end .* later$\")" \
			'.trigger.cause.task | .tid != .pid'
	done
	trigger_is process-crash '.fired == 5 and .suppressed == 0'
}

@test "a Go program's fault is the incident only if its panic is what ends it" {
	go build -o program "$BATS_TEST_DIRNAME/../workloads/caught-fault.go"
	watch_crashes
	run_as a 2 ./program recover-exit
	run_as b 2 ./program recover-panic
	run_as panic 2 ./program panic
	run_as wild 2 ./program wild
	GOTRACEBACK=crash run_as core 134 ./program panic
	for way in 'panic 0x0, and exited with status 2' 'wild 0x12340, and exited with status 2' \
		'core 0x0, and died of SIGABRT'; do
		assert_shown "$(file_of "${way%% *}")" '$stack[0] == "main.culprit"' \
			".trigger.detail | contains(\" caught SIGSEGV at address ${way#* } \")"
	done
	trigger_is process-crash '.fired == 3 and .suppressed == 0'
}

@test "another tool's BPF program hides no crash and no tracepoint, and a crash names its sender" {
	start_workload rival-tracer signal:signal_deliver signal:signal_generate
	ln -s "$(command -v incident)" "$NAME-hog"
	start_workload "./$NAME-hog" hog
	watch_crashes --set Trigger.sent.Type=tracepoint --set Trigger.sent.Tracepoint=signal:signal_generate \
		--set "Trigger.sent.Filter=pid == $WORKLOAD_PID"
	kill -ABRT "$WORKLOAD_PID"
	assert_shown "$(file_of hog | grep process-crash)" ".trigger.detail | test(\" died of SIGABRT from .*/$BASHPID$\")"
	assert_shown "$(saved_by sent)" '.trigger.detail | contains(" sig=6 ")'
}

# shellcheck disable=SC2030 # each test has its own output
@test "a filter that only the kernel can evaluate still works, and status says what that costs" {
	# A text of over 63 characters.
	filter="comm == \"$NAME-a\" && comm != \"$(printf %064d 0)\""
	start_daemon --set Trigger.process-crash.Enabled=yes --set "Trigger.process-crash.Filter=$filter" --set Trace=user \
		--set Trigger.exit.Type=tracepoint --set Trigger.exit.Tracepoint=sched:sched_process_exit \
		--set "Trigger.exit.Filter=$filter"
	status_is '[.triggers[] | select(.state == "armed").why | test("stops no trace.*only the kernel")] == [true, true]'
	run_as a 139 incident crash
	assert_faulting_store "$(saved_by process-crash)"
	assert_shown "$(saved_by exit)" ".trigger.detail | contains(\"comm=$NAME-a \")"
}

# has_crash_stacks LOOKBACKD...: for a command that crashes, and for one whose child does.
# shellcheck disable=SC2031 # run has just set the output
has_crash_stacks() {
	run -139 "$@" --set Store=own -- ./incident crash
	[[ $(echo own/*.lbk) == own/*-crash.lbk && ${output##*saved } == *own/*.lbk ]]
	assert_faulting_store own/*.lbk
	assert_shown own/*.lbk '.trigger.detail | test("^incident/[0-9]+ died of SIGSEGV.* at address 0x0")'

	run -0 "$@" --set Store=child -- sh -c './incident crash; ./incident survive; true'
	assert_faulting_store child/*-crash.lbk
	assert_shown child/*-exit.lbk '.trigger.cause == null'
}

@test "the crash of a recorded command, or of its child, has its stack, and no other's is taken for theirs" {
	cp "$(command -v incident)" .
	prepare_daemon
	has_crash_stacks lookbackd "${DAEMON_ARGS[@]}" --set Trace=user

	start_daemon --set Trace=user -- sleep 100
	run -139 incident crash
	kill "$DAEMON_PID"
	wait "$DAEMON_PID" || DAEMON_PID=
	assert_shown "$STORE"/*.lbk '.trigger.detail | test("^sleep/[0-9]+ was killed by SIGTERM$")'
	(($(grep -c saved "$DAEMON_LOG") == 1))
}

@test "without privileges too, but a SIGSEGV that is sent gets no page fault's stack" {
	((EUID == 0 && $(</proc/sys/kernel/perf_event_paranoid) <= 2)) || skip "the kernel lets only root record"
	chmod o+x "$BATS_RUN_TMPDIR"
	cp "$BUILD/lookbackd" "$(command -v incident)" .
	chown nobody .
	unprivileged=(setpriv --reuid nobody --regid nogroup --clear-groups env -i ./lookbackd)
	has_crash_stacks "${unprivileged[@]}"
	run -139 "${unprivileged[@]}" --set Store=sent -- /bin/sh -c 'kill -SEGV $$'
	assert_shown sent/*.lbk '.trigger.cause == null' '.trigger.detail | endswith("was killed by SIGSEGV")'
}
