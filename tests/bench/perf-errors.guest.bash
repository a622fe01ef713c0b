# shellcheck shell=bash
# shellcheck source=../lib/kernel-changes.bash
source "$SOURCE_ROOT/tests/lib/kernel-changes.bash"
# shellcheck source=../lib/kernel-changes-loaded.bash
source "$SOURCE_ROOT/tests/lib/kernel-changes-loaded.bash"

scenario_changes() {
	local name
	prepare_ftrace
	for name in $(compgen -A function change_); do
		perf record -N -B -o "$name" --kcore -a -e intel_pt//k -Se -m,16M -- bash -ec \
			"$(declare -p TRACING WAIT_INTERVAL && declare -f); $name"
		mv "$name" "$OUT"
	done
}
