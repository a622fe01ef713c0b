#!/usr/bin/env bats
# Triggers on tracepoints and functions leave a snapshot that holds the cause.
# shellcheck disable=SC2016 # $stack is jq's

load ../lib/vm
load ../lib/triggers

@test "every trigger is armed" {
	scenario probes
	jq -e '[.triggers[].state] | unique == ["armed", "off"]' status.json
}

@test "a tracepoint and a call are dated to their place in the trace" {
	scenario probes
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
	scenario probes
	[[ $(grep -c ' __x64_sys_syncfs+' kprobes) == 1 ]]
	[[ ! -s kprobes-left ]]
}

@test "a slow call fires while a dozen others are under way" {
	scenario probes
	assert_shown crowded/snapshot.lbk '.trigger.detail | test("^__x64_sys_flock took ")'
	jq -e '.triggers[] | select(.name == "crowded") | .why == null' status.json
}

@test "a slow call is in the trace from its start" {
	scenario probes
	for call in 'kernel-slow trouble_sleep msleep' 'user-slow serve_request slow_step'; do
		read -r name function culprit <<<"$call"
		assert_report "$name"
		assert_shown "$name/snapshot.lbk" '.trigger.cause.since <= -700e6' \
			'.trace_window.from < .trigger.cause.since'
		run -0 decode "$name" calls "$function"
		# The trace stops in the probe, before the call has returned.
		[[ $output =~ (max\ |longest\ \>=|gap,\ \>=)[7-9][0-9][0-9]\ ms && $output == *"$culprit"* ]]
		decode "$name" tree --call "$function@slowest" --json | jq -se 'map(select(.depth == 0))[0].duration >= 700e6'
	done
	# The return probe must not cost the calls their ends.
	run -0 decode user-slow calls serve_request
	[[ $output =~ ^2[01]\ calls\ \ min ]]
}
