#!/usr/bin/env bats
# The emulated machine itself, without Lookback.
load ../lib/vm

@test "perf decodes the machine's trace to the branches that it took" {
	scenario perf
	perf script -f -i data --itrace=b -F cpu,ip,addr >"$BATS_TEST_TMPDIR/decoded"
	(($(wc -l <"$BATS_TEST_TMPDIR/decoded") > 100000))
	check-branches truth <"$BATS_TEST_TMPDIR/decoded"
}

@test "a test module is built for the guest's kernel, and runs in it" {
	scenario module
	[[ $(<release) == "$VM_KERNEL".* ]]
	[[ $(<value) == 42 ]]
}
