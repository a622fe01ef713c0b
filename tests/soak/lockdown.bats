#!/usr/bin/env bats
load ../lib/window-verdicts

@test "under lockdown, kernel trace is a gap that says so" {
	enter_window lockdown denied
	assert_kernel_unread 'kernel lockdown forbids reading /proc/kcore'
}
