# shellcheck shell=bash
# Adds up several runs of tests, for scripts that must end on one line "N passed, N failed".

passed=0 failed=0 skipped=0

print_totals() {
	local summary="$passed passed, $failed failed"
	((skipped == 0)) || summary+=", $skipped skipped"
	echo "$summary"
	((failed == 0))
}

# add_run COMMAND...: a command that ends on such a line. If it fails without counting a failure, that is one.
add_run() {
	local log status=0 before=$failed
	log=$(mktemp)
	(set -o pipefail && "$@" 2>&1 | tee "$log") || status=$?
	if [[ $(tail -n 1 "$log") =~ ^([0-9]+)\ passed,\ ([0-9]+)\ failed(,\ ([0-9]+)\ skipped)?$ ]]; then
		passed=$((passed + BASH_REMATCH[1])) failed=$((failed + BASH_REMATCH[2]))
		skipped=$((skipped + ${BASH_REMATCH[4]:-0}))
	else
		status=1
	fi
	((status == 0 || failed > before)) || failed=$((failed + 1))
	rm "$log"
}
