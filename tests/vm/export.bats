#!/usr/bin/env bats
# `lookback export` on full rings of kernel and user code.
# shellcheck disable=SC2016 # jq's variables
load ../lib/vm
load ../lib/export

# borrow FILE SCENARIO SNAPSHOT: sets FILE, and changes to a folder for the results.
borrow() {
	scenario_of "$1" "$2"
	FILE=$PWD/$3/snapshot.lbk
	cd "$BATS_TEST_TMPDIR" || return
}

@test "the picture of full rings is small, and tells kernel, user and interrupts apart" {
	borrow exact five_snapshots 5
	export_svg "$FILE"
	(($(stat -c %s picture.svg) < 2000000))
	(($(count_boxes k 'do_syscall_64: ') > 0 && $(count_boxes u 'do_syscall_64: ') == 0))
	(($(count_boxes u '') > 1 && $(count_boxes i 'timer interrupt: ') > 0))
	[[ $(count_boxes window cpu) == 2 ]]
}

@test "the CPUs' folded times add up to the whole" {
	borrow exact five_snapshots 5
	local all cpu0 cpu1
	all=$(lookback export "$FILE" --format folded -o - | total_weight)
	cpu0=$(lookback export "$FILE" --format folded -o - --cpu 0 | total_weight)
	cpu1=$(lookback export "$FILE" --format folded -o - --cpu 1 | total_weight)
	((cpu0 > 0 && cpu1 > 0 && cpu0 + cpu1 == all))
}

@test "every gap is marked, whatever task is asked for" {
	borrow overflow overflows full
	local gaps
	gaps=$(lookback check "$FILE" --json | jq '.gaps | length')
	export_slices "$FILE" --comm nobody
	assert_slices "map(select(.name | startswith(\"gap: overflow\"))) | length == $gaps and all(.parent == \"traced\")"
	export_svg "$FILE" --comm nobody
	(($(count_boxes gap 'gap: overflow') > 0))
	grep -q ">incomplete: trace [^,]* ($gaps gaps" picture.svg
}

@test "slices of kernel code nest across switches and gaps" {
	borrow overflow overflows full
	export_slices "$FILE" --last 10ms
	assert_slices 'any(.category == "kernel" and .depth > 3) and any(.args.entered_before) and any(.args.unfinished)'
}
