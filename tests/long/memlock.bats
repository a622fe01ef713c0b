#!/usr/bin/env bats
# Rings of 4 MiB under a memlock limit of 64 KiB that the daemon can neither raise nor ignore.
load ../lib/vm

# assert_shrunk_or_refused SOURCE FILTER
assert_shrunk_or_refused() {
	cat "$1.log"
	grep -iE 'memlock' "$1.log" | grep -E '[0-9]'
	if [[ -d $1 ]]; then
		[[ $(<"$1.status") == 0 ]]
		assert_report "$1" "$2" 'all(.cpus[]; .trace_bytes < 4194304)'
	else
		[[ $(<"$1.status") == 1 ]]
		grep -iE 'need.*[0-9]|[0-9].*need' "$1.log"
	fi
}

@test "intel_pt shrinks its rings and says so, or names the limit and the amount needed" {
	scenario low_limit
	assert_shrunk_or_refused intel_pt '.branches > 0'
}

@test "auto records what fits and says so, or names the limit and the amount needed" {
	scenario low_limit
	assert_shrunk_or_refused auto '.branches + .samples > 0'
}
