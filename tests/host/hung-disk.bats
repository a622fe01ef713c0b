#!/usr/bin/env bats
# Events that come while the store's disk holds up an earlier snapshot.
# shellcheck disable=SC2016 # $stack is jq's

load ../lib/common
load ../lib/samples
load ../lib/triggers

setup() {
	require_recording
	cd "$BATS_TEST_TMPDIR" || return
	ulimit -c 0
	truncate -s 200M image
	mkfs.ext4 -q -O ^has_journal image
	mkdir disk
	start_mount_namespace
	"${INSIDE[@]}" mount -o loop "$PWD/image" "$PWD/disk" || cannot_run "needs a loop device"
	DISK=/proc/$WORKLOAD_PID/root$PWD/disk
	# Only this is recorded, so that no snapshot waits for the code of whatever else runs here.
	GROUP=$(mktemp -d "$(findmnt -nt cgroup2 -o TARGET | head -1)/lookback-test-XXXXXX") ||
		cannot_run "no cgroup can be made"
	cp "$BUILD/tests/workloads/incident" "in$$"
	cp "$BUILD/tests/workloads/hot-loop" cause
	cp "$BUILD/tests/workloads/hot-loop" aftermath
}

teardown() {
	[[ ! ${DISK-} ]] || fsfreeze --unfreeze "$DISK" 2>/dev/null || true
	[[ ! ${GROUP-} ]] || rmdir "$GROUP"
	stop_workloads
	stop_daemon
}

recorded() (
	echo "$BASHPID" >"$GROUP/cgroup.procs"
	exec "$@"
)

# Returns once a first snapshot waits for the disk.
start_and_hang() {
	# shellcheck disable=SC2034 # launch_daemon reads it
	DAEMON_WRAPPER=("${INSIDE[@]}")
	start_daemon --config "$PWD/conf" --set Source=sampling --set Trace=user --set "Store=$PWD/disk" \
		--set KeepFree=0 --set "CGroup=$GROUP" --set Trigger.process-crash.Enabled=yes \
		--set "Trigger.process-crash.Filter=comm == \"in$$\""
	export STORE=$DISK
	"$@"
	fsfreeze --freeze "$DISK"
	kill -USR2 "$DAEMON_PID"
	wait_until status_is '.snapshots.under_way.write == 1' || { lb status && cat "$DAEMON_LOG" && false; }
}

# Sets FILE to the crash's, and leaves its samples in a file.
thaw() {
	status_is '.snapshots.taken == 0 and .memory.used <= .memory.max'
	recorded ./aftermath 0.2
	fsfreeze --unfreeze "$DISK"
	FILE=$(saved_by process-crash)
	lookback dump "$FILE" --samples >samples
}

@test "a crash behind a hung write, and a reload that waits for that, has its cause in its own file" {
	echo MemoryMax=64G >conf
	start_and_hang
	kill -HUP "$DAEMON_PID"
	recorded ./cause 0.2
	run -139 "./in$$" crash
	wait_until status_is '.snapshots.under_way.write == 2'
	lb status | grep 'under way: .* 2 to write'
	rm cause "in$$"
	thaw
	assert_faulting_store "$FILE"
	grep -q 'cause/' samples
	lookback dump "$FILE" --samples --comm cause | grep -q hot_function
	run -1 grep aftermath/ samples
	lookback check --json "$FILE" | jq -e 'all(.warnings[]; test(" late: ") | not)'
	wait_until grep -q reloaded "$DAEMON_LOG"
}

leave_no_memory() {
	echo "MemoryMax=$(lb status --json | jq .memory.used)" >conf
	kill -HUP "$DAEMON_PID"
	wait_until status_is '.memory.used == .memory.max'
}

@test "without memory for a second copy it is frozen late, and its file says so" {
	: >conf
	start_and_hang leave_no_memory
	run -139 "./in$$" crash
	wait_until status_is '.snapshots.under_way.freeze == 1'
	thaw
	assert_faulting_store "$FILE"
	grep -q aftermath/ samples
	lookback show "$FILE" | grep 'the rings were frozen .* late: MemoryMax had no room'
}
