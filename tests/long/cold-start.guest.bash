# shellcheck shell=bash
# modules: none
# shellcheck source=../lib/triggers-guest.bash
source "$SOURCE_ROOT/tests/lib/triggers-guest.bash"

# The daemon is not given time to catch up. The program's filesystem goes as soon as it has died.
scenario_crash() {
	unset SHARED_CACHE
	ulimit -c 0
	leave_cpu1_quiet
	mkdir box
	printf '[Trigger process-crash]\nEnabled=yes\n' >conf
	start_daemon --config "$PWD/conf" --set Source=intel_pt --set CPUs=1 --set RingSize=8M
	wait_until is_armed
	daemon-status "$SOCKET" >"$OUT/status.json"
	# shellcheck disable=SC2016 # the new shell expands it
	unshare --mount sh -c 'mount -t tmpfs none box && cp "$1" box && exec taskset -c 1 box/incident crash' \
		sh "$BUILD/tests/workloads/incident" || keep process-crash
}
