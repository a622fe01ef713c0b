# shellcheck shell=bash
# Loaded by bats files that judge a crash of the emulated machine.

# shellcheck source=vm.bash
source "$(dirname "${BASH_SOURCE[0]}")/vm.bash"

# recover DUMP [ARG...]: as `run` does. Sets RECOVERED to the snapshot's folder, as `decode` wants it.
recover() {
	RECOVERED=$BATS_TEST_TMPDIR/recovered
	rm -rf "$RECOVERED"
	mkdir "$RECOVERED"
	TMPDIR=$BATS_TEST_TMPDIR run lookback recover "$1" -o "$RECOVERED/snapshot.lbk" "${@:2}"
	# shellcheck disable=SC2154 # run sets it
	echo "$output"
}

# After `recover` on a damaged dump: it has failed and left no file, or written one that decodes without an error.
assert_failed_or_recovered() {
	# shellcheck disable=SC2154 # run sets it
	if ((status == 0)); then
		assert_report "$RECOVERED"
	else
		[[ $status == 1 && ! -e $RECOVERED/snapshot.lbk ]]
	fi
}

# edited_dump EDIT...: prints the path of a copy of the scenario's ELF dump.
edited_dump() {
	cp --sparse=always elf "$BATS_TEST_TMPDIR/edited"
	"$SOURCE_ROOT/tests/lib/edit-dump" "$BATS_TEST_TMPDIR/edited" "$@" && echo "$BATS_TEST_TMPDIR/edited"
}

# assert_show SNAPSHOT FILTER...: each jq filter is true of `show --json`. $path is the crashing CPU's functions,
# outermost first.
assert_show() {
	local shown filter
	shown=$(decode "$1" show --json)
	for filter in "${@:2}"; do
		jq -e ".crash.cpu as \$cpu | [.cpus[] | select(.cpu == \$cpu) | .call_stack.calls[]?.function] as \$inward
			| (\$inward | reverse) as \$path | $filter" <<<"$shown" >/dev/null && continue
		echo "not true: $filter"
		decode "$1" show
		return 1
	done
}

assert_nothing_wrong() {
	local verdict
	verdict=$(judge_branches "$1") || true
	echo "$verdict"
	[[ $verdict == *' 0 wrong'* && ! $verdict =~ [1-9][0-9]*\ wrong ]]
}
