# shellcheck shell=bash
# For tests of automatic triggers, on the host and in the emulated machine.

# has_saved NAME [COUNT]: whether the store has that many files of the trigger.
has_saved() {
	local files=("$STORE"/*-auto-"$1".lbk)
	[[ -e ${files[0]} ]] && ((${#files[@]} >= ${2:-1}))
}

# saved_by NAME: waits for the trigger's first file, and prints its path.
saved_by() {
	local files
	wait_until has_saved "$1" || return
	files=("$STORE"/*-auto-"$1".lbk)
	echo "${files[0]}"
}

# status_is FILTER: whether the jq filter is true of the daemon's status.
status_is() {
	lb status --json | jq -e "$1" >/dev/null
}

# trigger_is NAME FILTER: the same for one trigger's entry.
trigger_is() {
	status_is ".triggers[] | select(.name == \"$1\") | $2"
}

# assert_shown FILE FILTER...: each jq filter is true of `lookback show --json`. $stack is the cause's, by name.
assert_shown() {
	local shown filter
	shown=$(lookback show --json "$1")
	for filter in "${@:2}"; do
		jq -e "[.trigger.cause.stack[]?.symbol] as \$stack | $filter" <<<"$shown" >/dev/null && continue
		echo "not true: $filter"
		lookback show "$1"
		return 1
	done
}

# assert_faulting_store FILE: the cause's innermost address in the program is that of `incident crash`'s store.
assert_faulting_store() {
	local offset start program=$BUILD/tests/workloads/incident
	offset=$(lookback show --json "$1" | jq -e '.trigger.cause.stack[] | select(.symbol == "faulting_store").offset')
	start=$((0x$(nm "$program" | awk '$3 == "faulting_store" { print $1 }') + offset))
	objdump -d --start-address="$start" --stop-address=$((start + 6)) "$program" | grep -E 'movl +.0x1badc0de,\('
}

# assert_open_calls SNAPSHOT NAME...: the trace has these calls open on CPU 1 at the trigger, in this order.
assert_open_calls() {
	local pattern
	printf -v pattern '%s( .*)? ' "${@:2}"
	assert_shown "$1/snapshot.lbk" "[.cpus[] | select(.cpu == 1).call_stack.calls[] | .symbol // \"?\"] | reverse |
		join(\" \") + \" \" | test(\"$pattern\")"
}
