#!/usr/bin/env bats
# `lookback selftest` on emulated Intel PT.

load ../lib/vm
load ../lib/selftest

@test "selftest passes on Intel PT, with every branch of its path" {
	scenario selftest
	assert_exact_selftest alone
	assert_facts alone.json '.traced_by == "selftest"' '.cpu | contains("cpu family 6, model 85, stepping 7")' \
		'.kernel | test("^[0-9].*amd64 x86_64$")' '.mitigations | has("spectre_v2")' \
		'.window | .ring_size == 4194304 and .duration > 0' '.freeze_delay > 0' '.slowdown.percent > 0'
}
