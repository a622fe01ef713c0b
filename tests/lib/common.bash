# shellcheck shell=bash
# Loaded by every bats file: `load ../lib/common`.

bats_require_minimum_version 1.5.0

# shellcheck source=daemon.bash
source "$(dirname "${BASH_SOURCE[0]}")/daemon.bash"

# Skips the test with the reason. In CI nothing may go untested, so there it fails.
cannot_run() {
	if [[ ${CI-} == true ]]; then
		echo "cannot run in CI: $1" >&2
		return 1
	fi
	skip "$1"
}

# Asks the kernel and not the product, so that a broken daemon cannot get its own tests skipped.
require_recording() {
	local reason
	reason=$(can-record 2>&1) || cannot_run "$reason"
}

# assert_same FILE FILE: for two process substitutions, whose failures show only as files that are empty alike.
assert_same() {
	local first=$BATS_TEST_TMPDIR/first-of-two
	cat "$1" >"$first"
	[[ -s $first ]] || { echo "there is nothing to compare" && return 1; }
	cmp "$first" "$2"
}

# A file that defines its own teardown calls these two itself.
teardown() {
	stop_workloads
	stop_daemon
}

# Sets TOP to a new cgroup, which the test must remove.
make_test_cgroup() {
	local root
	root=$(findmnt -nt cgroup2 -o TARGET | head -1)
	[[ -w $root ]] || cannot_run "no cgroup can be made"
	# shellcheck disable=SC2034 # the caller uses it
	TOP=$(mktemp -d "$root/lookback-test-XXXXXX")
}
