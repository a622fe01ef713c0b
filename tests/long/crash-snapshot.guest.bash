# shellcheck shell=bash
# shellcheck source=../lib/crash-guest.bash
source "$SOURCE_ROOT/tests/lib/crash-guest.bash"

has_compacted() {
	[[ $(daemon-status "$SOCKET") =~ \"compactions\":\ ?[1-9] ]]
}

has_reloaded() {
	grep -q reloaded "$DAEMON_LOG"
}

# The rings are not those that the daemon began with, and the journal has been compacted.
scenario_frozen() {
	local number
	insmod "$MODULES/wrecker.ko"
	echo RingSize=512K >lookbackd.conf
	record_truth
	start_daemon --config lookbackd.conf --set Source=intel_pt --set JournalSize=1M
	echo RingSize=1M >lookbackd.conf
	kill -HUP "$DAEMON_PID"
	wait_until has_reloaded
	wait_until has_caught_up
	mkdir libraries
	for number in {0..99}; do
		cp "$BUILD/tests/workloads/leaf-library.so" "libraries/$number.so"
	done
	start_workload many-workers exec 50 "$PWD/libraries" 100
	protect-storm 100 8000
	wait_until has_compacted
	wait_until has_caught_up
	kill -USR1 "$WORKLOAD_PID"
	wait_until test -e libraries/done
	keep_truth
	# Once before, so that the code of the last round is in the cache.
	fill_rings
	wait_until has_caught_up
	echo 1 >/sys/module/wrecker/parameters/ambush
	fill_rings
	snapshot_by_signal never
}

after_crash_frozen() {
	save_dump compressed -l -d "$DUMP_LEVEL"
}
