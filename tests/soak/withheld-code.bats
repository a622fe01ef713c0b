#!/usr/bin/env bats
# The property tests of the unit suite, at length.
load ../lib/common

@test "with random parts of the code withheld, not one of a billion branches is wrong" {
	[[ -x $BUILD/tests/unit/test-pt-withheld ]] || cannot_run "built without libipt"
	"$BUILD/tests/unit/test-pt-withheld" 1000000000 >"$BATS_TEST_TMPDIR/report"
	grep '^#' "$BATS_TEST_TMPDIR/report" >&3
}

@test "with random parts of the code withheld, no caller is shown that was not there" {
	[[ -x $BUILD/tests/unit/test-calls-withheld ]] || cannot_run "built without libipt"
	"$BUILD/tests/unit/test-calls-withheld" 12800 >"$BATS_TEST_TMPDIR/report"
	grep '^#' "$BATS_TEST_TMPDIR/report" >&3
}
