#!/usr/bin/env bats
# Sandboxed servers and a panic, on each kernel and under each mitigation that tests/vm/crash-panic.bats leaves out.
load ../lib/server-verdicts

teardown() {
	[[ ${VM_KEEP-} ]] || rm -rf "${VM_RESULTS:?}"/crash-panic/sysrq/{truth,flattened}
}

@test "Linux 6.1 is exact with ITS thunks" {
	assert_exact_server 6.1 its
}

@test "Linux 6.1 is exact with retbleed=stuff" {
	assert_exact_server 6.1 stuff
}

@test "Linux 6.1 is exact with no mitigation" {
	assert_exact_server 6.1 none
}

@test "Linux 6.12 is exact with retpolines" {
	assert_exact_server 6.12 retpolines
}

@test "Linux 6.12 is exact with ITS thunks" {
	assert_exact_server 6.12 its
}

@test "Linux 6.12 is exact with retbleed=stuff" {
	assert_exact_server 6.12 stuff
}

@test "Linux 6.12 is exact with no mitigation" {
	assert_exact_server 6.12 none
}

@test "the newest kernel is exact with retpolines" {
	assert_exact_server newest retpolines
}

@test "the newest kernel is exact with retbleed=stuff" {
	assert_exact_server newest stuff
}

@test "the newest kernel is exact with no mitigation" {
	assert_exact_server newest none
}
