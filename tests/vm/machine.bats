#!/usr/bin/env bats
# The emulated machine itself, without Lookback.
load ../lib/vm

@test "perf decodes the machine's trace to the branches that it took" {
	scenario perf
	perf script -f -i data --itrace=b -F cpu,ip,addr >"$BATS_TEST_TMPDIR/decoded"
	(($(wc -l <"$BATS_TEST_TMPDIR/decoded") > 100000))
	check-branches truth <"$BATS_TEST_TMPDIR/decoded"
}

@test "the machine takes its liberties" {
	[[ ${PTVM_LIBERTIES:-1} != 0 ]] || skip "they are turned off"
	scenario perf
	perf script -f -i data -D --itrace=e 2>/dev/null | grep -E '^\.  [0-9a-f]{8}:' >"$BATS_TEST_TMPDIR/packets"
	# A long TNT, a PAD, and a TIP in each of its five forms.
	for start in '02 a3' 00 2d 4d 6d 8d cd; do
		grep -q ":  $start " "$BATS_TEST_TMPDIR/packets"
	done
	# A PSB+ starts with its clocks, its PIP or its mode.
	[[ $(awk '/ PSB$/ { getline; print $3 }' "$BATS_TEST_TMPDIR/packets" | grep -E '19|02|99' | sort -u | wc -l) == 3 ]]
}

@test "a test module is built for the guest's kernel, and runs in it" {
	scenario module
	[[ $(<release) == "${VM_KERNEL#newest}"?*-amd64 ]]
	[[ $(<value) == 42 ]]
}
