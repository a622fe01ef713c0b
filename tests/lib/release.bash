# shellcheck shell=bash
# For tests that hold this build to what release 1.0.0 wrote and documented.

PATH=$PATH:$SOURCE_ROOT/tests/lib

# assert_has_lines EXPECTED ACTUAL: every line of the first file, which has some, is in the second.
assert_has_lines() {
	grep -q . "$1"
	awk 'FILENAME == ARGV[1] { has[$0]; next } !($0 in has) { print "missing: " $0; failed = 1 } END { exit failed }' \
		"$2" "$1"
}
