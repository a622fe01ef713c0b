# shellcheck shell=bash
# Judges, on the host, the windows that cpu1-windows.bash leaves.

# shellcheck source=vm.bash
source "$(dirname "${BASH_SOURCE[0]}")/vm.bash"

teardown_file() {
	[[ ${VM_KEEP-} ]] || rm -rf "${VM_RESULTS:?}/$VM_NAME"/*/*/truth
}

# enter_window SCENARIO WINDOW
enter_window() {
	scenario "$1"
	cd "$2" || return
	assert_report window 'all(.cpus[]; .wrapped | not)'
}

# assert_gaps [PATTERN]...: each gap, as "CAUSE: DETAIL", matches one of the patterns, and each pattern a gap.
assert_gaps() {
	local patterns
	patterns=$(jq -nc '$ARGS.positional' --args "$@")
	assert_report window "[.gaps[] | .cause + \": \" + .detail] as \$gaps | $patterns as \$patterns |
		all(\$gaps[]; test(\$patterns | join(\"|\"))) and (\$patterns != [] or \$gaps == []) and
		all(\$patterns[]; . as \$pattern | any(\$gaps[]; test(\$pattern)))"
}

# From its first decoded branch to the freeze, the window is the truth.
assert_exact() {
	judge_branches window
	count_branches window
}

# Between its gaps the window is the truth, and they hide less than a hundredth of it.
assert_nearly_whole() {
	local verdict
	verdict=$(judge_branches window) || true
	echo "$verdict"
	[[ $verdict =~ ^cpu1:.*\ 0\ wrong,\ 0\ short,\ (99|100)\.[0-9]+%\ decoded$'\n' ]]
	count_branches window
}

# assert_exact_after_gaps FUNCTION: for a window that starts in a gap. The scraps between its last gaps recur in
# the truth, where they would be placed too early for a share to mean anything. So none may be wrong, and all that
# follows them is exact and enters the function.
assert_exact_after_gaps() {
	local dump=$BATS_TEST_TMPDIR/dump last_gap
	decode window dump --branches >"$dump"
	[[ $(check-branches truth <"$dump") == *' 0 wrong,'* ]]
	last_gap=$(grep -n ' gap: ' "$dump" | tail -n 1 | cut -d: -f1)
	tail -n "+$last_gap" "$dump" | check-branches --coverage truth
	tail -n "+$last_gap" "$dump" | grep -c " => $1+0x0\$"
}

# assert_entered PATTERN...: for each, some branch leads to a function of that name.
assert_entered() {
	local name
	for name; do
		assert_some_branch "to_name ~ /^$name\$/"
	done
}

# assert_kernel_unread REASON: no code is walked, and the gaps and a warning say why. What is left are the
# interrupts, whose packets give both ends.
assert_kernel_unread() {
	assert_gaps "^no-code: the code of .* is not in the file: $1"
	assert_report window '.instructions == 0' 'any(.warnings[]; test("kernel code is missing: .*/proc/kcore"))'
	[[ $(judge_branches window) == *' 0 wrong,'* ]]
}
