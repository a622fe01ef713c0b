#!/usr/bin/env bats
# Each kind of automatic trigger leaves a snapshot that holds its cause.
# shellcheck disable=SC2016 # $stack is jq's

load ../lib/vm
load ../lib/triggers

# assert_open_calls SNAPSHOT NAME...: the trace has these calls open on CPU 1 at the trigger, in this order.
assert_open_calls() {
	local pattern
	printf -v pattern '%s( .*)? ' "${@:2}"
	assert_shown "$1/snapshot.lbk" "[.cpus[] | select(.cpu == 1).call_stack.calls[] | .symbol // \"?\"] | reverse |
		join(\" \") + \" \" | test(\"$pattern\")"
}

@test "every trigger is armed" {
	scenario prompt
	jq -e '[.triggers[].state] | unique == ["armed", "off"]' status.json
}

@test "a crashed process's faulting instruction is in the trace, and on the trigger's stack" {
	scenario prompt
	assert_report process-crash
	assert_faulting_store process-crash/snapshot.lbk
	assert_open_calls process-crash doomed_caller faulting_store asm_exc_page_fault
	place=$(decode process-crash show --json | jq -r '.trigger.cause.stack[] | select(.symbol == "faulting_store").address')
	decode process-crash dump --branches | grep -E " ${place#0x} => .* asm_exc_page_fault"
}

@test "a WARN's caller and an oops's are open calls in the trace" {
	scenario prompt
	assert_report warning
	assert_open_calls warning trouble_caller trouble_warn
	assert_shown warning/snapshot.lbk '.trigger.detail | test("^WARNING: .*trouble_warn")' \
		'.trigger.log | test("trouble_caller")'
	assert_report oops
	assert_open_calls oops trouble_caller trouble_oops asm_exc_page_fault
	assert_shown oops/snapshot.lbk '.trigger.detail | startswith("BUG: kernel NULL pointer")'
}

@test "a tracepoint and a call are dated to their place in the trace" {
	scenario prompt
	assert_report tracepoint
	assert_open_calls tracepoint __x64_sys_kill
	assert_shown tracepoint/snapshot.lbk '$stack | index("__x64_sys_kill")'
	assert_report kernel-call
	assert_open_calls kernel-call __x64_sys_syncfs
	assert_shown kernel-call/snapshot.lbk '$stack[0] == "__x64_sys_syncfs"' '.trigger.cause.task.comm == "sync"'
	assert_report user-call
	assert_open_calls user-call late_thread watched_function
	assert_shown user-call/snapshot.lbk '.trigger.cause.task | .tid != .pid'
}

@test "a kernel function has one kprobe for all CPUs, which goes with the daemon" {
	scenario prompt
	[[ $(grep -c ' __x64_sys_syncfs+' kprobes) == 1 ]]
	[[ ! -s kprobes-left ]]
}

@test "a slow call is in the trace from its start" {
	scenario prompt
	for call in 'kernel-slow trouble_sleep msleep' 'user-slow serve_request slow_step'; do
		read -r name function culprit <<<"$call"
		assert_report "$name"
		assert_shown "$name/snapshot.lbk" '.trigger.cause.since <= -700e6' \
			'.trace_window.from < .trigger.cause.since'
		run -0 decode "$name" calls "$function"
		# The freeze may come before the probe's handler has returned.
		[[ $output =~ (max\ |longest\ \>=)[7-9][0-9][0-9]\ ms && $output == *"$culprit"* ]]
	done
	# The return probe must not cost the calls their ends.
	run -0 decode user-slow calls serve_request
	[[ $output =~ ^2[01]\ calls\ \ min ]]
}
