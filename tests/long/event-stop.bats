#!/usr/bin/env bats
# With a serial console and the default RingSize, each kind of event stops its own CPU's trace.
# shellcheck disable=SC2016 # jq's variables
load ../lib/crash
load ../lib/triggers
load ../lib/event-stop

# assert_stopped_exactly SNAPSHOT FROM TO: the count is then that of the truth.
assert_stopped_exactly() {
	assert_report "$1" 'all(.gaps[]; .cause == "paused")'
	judge_branches "$1" --cpu 1
	assert_stopped_soon "$@"
}

assert_oops_with_its_past() {
	assert_stopped_exactly "$1" trouble_oops asm_exc_page_fault
	assert_report "$1" '.cpus[1].decoded_bytes > 3 * 1024 * 1024'
	decode "$1" show | grep -A 9 '^its last branches before the page fault at trouble_oops+' | grep '=> trouble_oops+0x0$'
}

@test "doctor and status name the means" {
	scenario stops
	jq -e '.checks[] | select(.name == "event_stop") | .result == "ok" and (.detail | test("TraceStop"))' doctor.json
	jq -e '.event_stop == {means: "trace-stop", why: null} and
		all(.triggers[] | select(.state == "armed"); .stops_trace)' status.json
}

@test "an oops that the kernel survives has its fault, and the ring before it" {
	scenario stops
	assert_oops_with_its_past oops
	assert_shown oops/snapshot.lbk '.trigger.cause.cpu == 1' '.trigger.fault.place.symbol == "trouble_oops"'
}

@test "so has one that panics" {
	scenario stops
	recover flattened --cache cache
	((status == 0))
	assert_oops_with_its_past "$RECOVERED"
}

@test "a WARN stops the trace before its first line is printed" {
	scenario stops
	# A trap is no warning if it is a WARN_ONCE's second, which the kernel knows only once it has searched its table.
	assert_stopped_exactly warning '.*report_bug.*' _printk
	echo "# from the trap, and in interrupts: $(branches_since warning trouble_warn asm_exc_invalid_op)" >&3
	assert_open_calls warning trouble_caller trouble_warn asm_exc_invalid_op
}

@test "a process's crash stops it before the kernel logs the fault" {
	scenario stops
	assert_stopped_exactly process-crash faulting_store asm_exc_page_fault
	assert_open_calls process-crash doomed_caller faulting_store asm_exc_page_fault
}

@test "so do a tracepoint, a call and a slow call's return" {
	scenario stops
	assert_stopped_exactly tracepoint '.*' perf_trace_signal_generate
	assert_stopped_exactly kernel-call '.*' __x64_sys_syncfs
	assert_stopped_exactly kernel-slow '.*' trouble_sleep
	assert_stopped_exactly user-call watched_function asm_exc_int3
	assert_stopped_exactly user-slow serve_request asm_exc_int3
	assert_shown kernel-call/snapshot.lbk '.cpus[1].call_stack.calls[0].function | test("sys_syncfs")'
}

@test "events that lead to no snapshot leave every CPU tracing, and the one stop among them is named" {
	scenario stops
	jq -e '[.triggers[] | select(.state != "off").fired] | unique == [1]' status-after.json
	assert_report suppressed '[.gaps[] | select(.cause != "paused") | [.cpu, .cause]] == [[1, "stopped"]]'
	assert_shown suppressed/snapshot.lbk 'all(.cpus[]; .stopped == null)'
	judge_branches suppressed --cpu 1
}
