# shellcheck shell=bash
# For scenarios that crash the emulated machine. The code cache is in $OUT, so that it outlasts the crash.

export SHARED_CACHE=$OUT/cache

# start_other NAME [--set KEY=VALUE]...: a daemon that samples beside the one that is started after it.
start_other() {
	local TEST_DIR=$TEST_DIR/$1
	SHARED_CACHE=$OUT/$1-cache start_daemon --set Source=sampling "${@:2}"
	wait_until has_caught_up
	daemon-status "$SOCKET" >"$OUT/$1.json"
	echo "$DAEMON_PID" >"$OUT/$1.pid"
}

# From Linux 6.10 on, Debian 12's makedumpfile takes some slab pages for user data, so that filter is left off.
DUMP_LEVEL=31
[[ $(uname -r) == 6.1.* ]] || DUMP_LEVEL=23

# save_dump NAME OPTION...
save_dump() {
	makedumpfile --message-level 0 "${@:2}" /proc/vmcore "$OUT/$1"
}

# As Debian's kdump-tools does it.
save_flattened() {
	makedumpfile --message-level 0 -F -c -d "$DUMP_LEVEL" /proc/vmcore >"$OUT/flattened"
}
