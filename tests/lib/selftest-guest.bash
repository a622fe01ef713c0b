# shellcheck shell=bash
# Runs `lookback selftest` in the emulated machine.

# shellcheck source=selftest.bash
source "$(dirname "${BASH_SOURCE[0]}")/selftest.bash"

export TMPDIR=$TEST_DIR

# selftest NAME COMMAND...: leaves NAME.json, NAME.errors, NAME.status and, if there is a file to send, NAME.lbk.
selftest() {
	local status=0 file
	"${@:2}" selftest --json --socket "${SOCKET:-$TEST_DIR/socket}" >"$OUT/$1.json" 2>"$OUT/$1.errors" || status=$?
	echo "$status" >"$OUT/$1.status"
	for file in "$TMPDIR"/lookback-selftest-*; do
		[[ ! -e $file ]] || mv "$file" "$OUT/$1.lbk"
	done
}
