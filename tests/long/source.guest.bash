# shellcheck shell=bash
# modules: none
# timeout: 1500

# trace_command NAME COMMAND...
trace_command() {
	lookbackd "${DAEMON_ARGS[@]}" --set Source=intel_pt --set RingSize=16M -- taskset -c 1 "${@:2}" >/dev/null
	export_newest "$1"
}

scenario_programs() {
	local compiler
	prepare_daemon
	trace_command refusal bad-request
	for compiler in gcc clang; do
		cp "/out/programs/lookback-$compiler" .
		# shellcheck disable=SC2016 # the inner shell expands them
		trace_command "$compiler" sh -c 'for command in show "show --json" tree calls timeline check "dump --instructions" \
			"export --format svg -o -" "export --format perfetto -o -" "trim -o trimmed"; do "$0" $command "$1"; done; rm trimmed' \
			"./lookback-$compiler" "$SOURCE_ROOT/tests/data/format-2.lbk"
	done
}
