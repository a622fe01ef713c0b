# shellcheck shell=bash
# `lookback selftest` with an outcome flipped, and beside a daemon that holds the PMU.

# shellcheck source=../lib/selftest-guest.bash
source "$(dirname "${BASH_SOURCE[0]}")/../lib/selftest-guest.bash"

FLIP_MSR=0x5ff PROGRAM_BASE=0x555555554000

# Has CPU 0 send one wrong outcome for the first conditional branch of the path, if that runs under `setarch -R`.
arm_flip() {
	local address bytes='' shift
	address=$((PROGRAM_BASE + 0x$(</out/selftest-branch)))
	for ((shift = 0; shift < 64; shift += 8)); do
		printf -v bytes '%s\\x%02x' "$bytes" $((address >> shift & 255))
	done
	modprobe msr allow_writes=on
	printf %b "$bytes" | dd of=/dev/cpu/0/msr bs=8 seek=$((FLIP_MSR)) oflag=seek_bytes status=none
}

scenario_selftest_flipped() {
	arm_flip
	selftest flipped setarch -R lookback
}

scenario_selftest_beside() {
	start_tracing --set RingSize=4M --set MaxFiles=1 --set ExecOnSnapshot=/bin/true
	snapshot_by_signal before
	daemon-status "$SOCKET" >"$OUT/status-before.json"
	selftest beside lookback

	mkdir "/sys/fs/cgroup/$SECRET"
	echo $$ >"/sys/fs/cgroup/$SECRET/cgroup.procs"
	make_private_copy
	ln -s "$BUILD/lookbackd" "$PRIVATE_COPY"
	start_neighbour taskset -c 0
	grep -m1 "r-xp.*neighbour" "/proc/$WORKLOAD_PID/maps" >"$OUT/neighbour-code"
	arm_flip
	selftest flipped with_secrets setarch -R "$PRIVATE_COPY/lookback"
	daemon-status "$SOCKET" >"$OUT/status-after.json"
	cmp "$STORE"/*.lbk "$OUT/before/snapshot.lbk"
	lb snapshot --size 256K -o "$OUT/after.lbk"
}

scenario_selftest_refused() {
	start_daemon --set Source=intel_pt --set Trace=kernel --set RingSize=64K
	selftest blind lookback
	SOCKET=$TEST_DIR/nobody selftest taken lookback
}

scenario_selftest_unfit() {
	start_daemon --set Source=intel_pt --set AddressFilter=vfs_read --set RingSize=64K
	selftest filtered lookback
	stop_daemon
	start_daemon --set Source=intel_pt --set RingSize=16K
	selftest overwritten lookback
	cp "$DAEMON_LOG" "$OUT/overwritten.log"
}
