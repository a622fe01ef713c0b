#!/usr/bin/env bats
# The store: names, rotation, and what a kill or a full disk leaves.

load ../lib/common
load ../lib/control

setup() {
	require_recording
	prepare_daemon
}

# plant FOLDER NUMBER SIZE: an earlier snapshot of this machine, named after the newest.
plant() {
	local newest
	newest=$(lb status --json | jq -r .store.newest)
	fallocate -l "$3" "$1/${newest%-*-request.lbk}-$(printf %06d "$2")-request.lbk"
}

# Starts the daemon with a store of 256 MiB in its own mount namespace. DISK is our way in.
start_on_small_disk() {
	mkdir "$STORE"
	unshare --mount mount -t tmpfs none "$STORE" || cannot_run "needs a mount namespace"
	# shellcheck disable=SC2016,SC2034 # the inner shell expands it; launch_daemon reads it
	DAEMON_WRAPPER=(unshare --mount sh -c 'mount -t tmpfs -o size=256M none "$STORE" && exec "$@"' sh)
	start_daemon "$@"
	DISK=/proc/$DAEMON_PID/root$STORE
}

@test "zstd and tar accept a snapshot, whose name and mode are safe" {
	umask 077
	start_daemon
	file=$(lb snapshot --reason $'../slow $(disk)\n')
	[[ $file =~ ^$STORE/[A-Za-z0-9._-]+-[0-9]{8}T[0-9]{6}Z-000001-slow_disk\.lbk$ ]]
	[[ $(stat -c %a "$file") == 640 ]]
	zstd -qt "$file"
	run -0 tar -tf "$file"
	[[ ${lines[0]} == manifest.json ]]
}

@test "rotation by count leaves foreign files alone, and numbers go on after a restart" {
	mkdir "$STORE"
	foreign=(notes.txt copy.lbk other-machine-20200101T000000Z-000000-request.lbk)
	(cd "$STORE" && touch "${foreign[@]}")
	start_daemon --set MaxFiles=2
	first=$(lb snapshot)
	cp "$first" "$first.keep"
	take_snapshots 2
	stop_daemon
	start_daemon --set MaxFiles=2
	take_snapshots 1
	[[ $(stored_numbers) == "0 3 4" ]]
	(cd "$STORE" && ls "${foreign[@]}" "$first.keep")
}

@test "rotation by bytes deletes the oldest, and no more than it must" {
	start_daemon --set MaxUse=256M
	take_snapshots 1
	plant "$STORE" 2 256M
	plant "$STORE" 3 1M
	take_snapshots 1
	[[ $(stored_numbers) == "3 4" ]]
}

@test "rotation by free space deletes the oldest, and no more than it must" {
	start_on_small_disk --set KeepFree=128M
	take_snapshots 1
	echo mine >"$DISK/notes.txt"
	plant "$DISK" 2 128M
	plant "$DISK" 3 1M
	take_snapshots 1
	[[ $(stored_numbers) == "3 4" ]]
	[[ $(<"$DISK/notes.txt") == mine ]]
}

# leave_free BYTES: somebody else fills the rest of the disk.
leave_free() {
	rm -f "$DISK/filler"
	fallocate -l $(($(stat -f -c '%a * %S' "$DISK") - $1)) "$DISK/filler"
}

@test "a disk that others have filled costs no snapshot" {
	start_on_small_disk --set KeepFree=200M --set MaxSnapshot=8M
	take_snapshots 2
	leave_free $((50 << 20))
	take_snapshots 1
	[[ $(stored_numbers) == "1 2 3" ]]
	grep 'warning: KeepFree is not met' "$DAEMON_LOG"
}

@test "the cache leaves KeepFree, and a snapshot still has its code" {
	SHARED_CACHE=$STORE/cache start_on_small_disk --set KeepFree=256M
	hot-loop 0.2
	file=$(lb snapshot)
	[[ -z $(ls -A "$DISK/cache") ]]
	lookback dump --samples "$DISK/${file##*/}" | grep hot_function
}

fed_more_than() {
	(($(grep -c WATCHDOG=1 "$NOTES") > $1))
}

@test "a full disk fails the snapshot and deletes nothing, while recording, status and the watchdog go on" {
	NOTES=$BATS_TEST_TMPDIR/notes
	touch "$NOTES"
	start_workload notify-listener "$NOTES.socket" "$NOTES"
	NOTIFY_SOCKET=$NOTES.socket WATCHDOG_USEC=300000 start_on_small_disk
	first=$(lb snapshot)
	leave_free 4096
	run -1 lb snapshot
	[[ $output == *"No space left on device"* ]]
	[[ $(api /v1/snapshots -X POST -o /dev/null -w '%{http_code}') == 507 ]]
	hot-loop 0.2
	lb status --json | jq -e .recording
	wait_until fed_more_than "$(grep -c WATCHDOG=1 "$NOTES")"
	rm "$DISK/filler"
	[[ $(ls -A "$DISK") == "${first##*/}" ]]
	second=$(lb snapshot)
	lookback dump --samples "$DISK/${second##*/}" | grep hot_function
}

@test "on a full disk a snapshot takes the room of older ones, if that is enough" {
	start_on_small_disk --set KeepFree=0 --set MaxSnapshot=32M
	take_snapshots 1
	plant "$DISK" 2 32M
	plant "$DISK" 3 1M
	leave_free 4096
	take_snapshots 1
	[[ $(stored_numbers) == *"3 4" ]]
	grep 'deleted .*-000001-request.lbk (a request, .*) for the full disk' "$DAEMON_LOG"
}

hook_has_run() {
	lb status --json | jq -e ".hook.run == $1"
}

@test "a file stays until ExecOnSnapshot has had it" {
	exec {gate}>"$BATS_TEST_TMPDIR/gate"
	flock "$gate"
	start_daemon --set MaxFiles=1 --set "ExecOnSnapshot=/usr/bin/flock $BATS_TEST_TMPDIR/gate zstd -qt"
	take_snapshots 3
	flock -u "$gate"
	wait_until hook_has_run 3
	lb status --json | jq -e '.hook.failed == 0'
	take_snapshots 1
	[[ $(stored_numbers) == 4 ]]
}

@test "purging the package deletes the cache, and no snapshot" {
	mkdir -p "$BATS_TEST_TMPDIR"/var/{lib,cache}/lookback
	touch "$BATS_TEST_TMPDIR"/var/{lib,cache}/lookback/file
	DPKG_ROOT=$BATS_TEST_TMPDIR sh "$SOURCE_ROOT/debian/lookbackd.postrm" purge
	[[ -e $BATS_TEST_TMPDIR/var/lib/lookback/file && ! -e $BATS_TEST_TMPDIR/var/cache/lookback ]]
}

# Stops the daemon, and leaves it so if it holds a file of the store with bytes in it and no name.
caught_writing() {
	kill -STOP "$DAEMON_PID"
	for fd in "/proc/$DAEMON_PID"/fd/*; do
		[[ -f $fd && -s $fd && $(readlink "$fd") == "$STORE"/[#.]* ]] && return
	done
	kill -CONT "$DAEMON_PID"
	return 1
}

@test "a daemon killed while it writes leaves only whole files" {
	start_daemon
	take_snapshots 1
	# shellcheck disable=SC2016 # the inner shell expands it
	start_workload sh -c 'echo ready; while lookback --socket "$SOCKET" snapshot; do :; done 2>&1'
	WAIT_INTERVAL=0.005 wait_until caught_writing
	kill -KILL "$DAEMON_PID"
	wait "$DAEMON_PID" || true
	stop_workloads

	start_daemon
	take_snapshots 1
	[[ -z $(find "$STORE" -mindepth 1 ! -name '*.lbk') ]]
	for file in "$STORE"/*.lbk; do
		lookback check "$file"
	done
}

@test "a second daemon is refused the store" {
	start_daemon
	run -1 timeout 30 lookbackd "${DAEMON_ARGS[@]}" --set "Socket=$SOCKET.2" --set "Cache=$CACHE.2"
	[[ $output == *"another lookbackd uses the store $STORE"* ]]
	take_snapshots 1
}

@test "a store that is removed is made again" {
	start_daemon
	take_snapshots 1
	rm -r "$STORE"
	[[ $(api /v1/snapshots | jq -c .) == '{"snapshots":[]}' ]]
	take_snapshots 1
	[[ $(stored_numbers) == 2 ]]
}
