# shellcheck shell=bash
# The budgets of docs/code-capture.md, after a storm of processes: `load ../lib/processes`, after common and samples.

MIB=$((1024 * 1024))

# memory_of PID FIELD: a figure of /proc/PID/status, in bytes.
memory_of() {
	echo $(($(awk -v field="$2:" '$1 == field { print $2 }' "/proc/$1/status") * 1024))
}

descriptors_of() {
	find "/proc/$1/fd" -mindepth 1 | wc -l
}

has_descriptors_up_to() {
	(($(descriptors_of "$1") <= $2))
}

# within NAME VALUE LIMIT
within() {
	echo "# $1: $2 of $3" >&3
	(($2 <= $3))
}

# Whether neither the daemon nor its helper has anything of the test's folder open or mapped, but its log and store.
pins_nothing() {
	local pid helpers held
	helpers=$(pgrep -P "$DAEMON_PID") || return
	for pid in "$DAEMON_PID" $helpers; do
		held=$(ls -l "/proc/$pid"/{fd/,cwd,root} && cat "/proc/$pid/maps") || return
		! grep -F -e "$1" -e "$CACHE/" <<<"$held" || return
	done
}

# check_memory RESIDENT_AT_START GROWTH
check_memory() {
	local helper
	# The sanitizers hold on to freed memory.
	! grep -q 'lib[at]san' "/proc/$DAEMON_PID/maps" || return 0
	helper=$(pgrep -oP "$DAEMON_PID" -x lookback-copy)
	within "heap at rest" "$(memory_of "$DAEMON_PID" RssAnon)" $(($(lb status --json | jq .memory.used) + 32 * MIB))
	within "growth at the peak" $(($(memory_of "$DAEMON_PID" VmHWM) - $1)) $(($2 + 32 * MIB))
	within "helper's heap" "$(memory_of "$helper" RssAnon)" $((8 * MIB))
}

# weather_storm EXECUTABLES PROCESSES CACHE_MAX JOURNAL_SIZE
weather_storm() {
	local executables=$1 cache_max=$3 journal_size=$4 folder=$BATS_TEST_TMPDIR/programs descriptors resident number
	require_recording
	cd "$BATS_TEST_TMPDIR" || return
	mkdir "$folder"
	start_mount_namespace
	"${INSIDE[@]}" mount -t tmpfs programs "$folder"
	# shellcheck disable=SC2034 # start_daemon uses it
	DAEMON_WRAPPER=("${INSIDE[@]}")
	start_daemon --set Source=sampling --set "CacheMax=${cache_max}B" --set "JournalSize=$journal_size"
	wait_until has_caught_up
	descriptors=$(descriptors_of "$DAEMON_PID") resident=$(memory_of "$DAEMON_PID" VmRSS)

	"${INSIDE[@]}" process-storm "$folder" "$executables" "$2"
	wait_until has_caught_up
	lb status --json | jq -c .code | tee status | sed 's/^/# /' >&3
	jq -e '.journal.resets == 0 and .copying.helpers_replaced == 0' status
	jq -e ".losses > 0 or .cache.objects + .cache.evictions >= $executables" status

	for number in 0 $((executables - 1)); do
		start_workload "${INSIDE[@]}" "$folder/$number" spin
		wait_until is_sampled_in "$WORKLOAD_PID" variant_
		[[ $(grep -o 'variant_[0-9]*' samples | sort -u) == "$(printf variant_%05d "$number")" ]]
		kill "$WORKLOAD_PID"
		wait "$WORKLOAD_PID" || true
	done
	lookback check "$(lb snapshot)"

	check_memory "$resident" $((6 * journal_size))
	within "cache" "$(find "$CACHE" -name '*.zst' -printf '%s\n' | jq -s add)" "$cache_max"
	within "memos" "$(stat -c %s "$CACHE/memos")" "$MIB"
	wait_until has_descriptors_up_to "$DAEMON_PID" "$descriptors"
	wait_until has_descriptors_up_to "$(pgrep -oP "$DAEMON_PID" -x lookback-copy)" 5
	wait_until has_descriptors_up_to "$(pgrep -P "$DAEMON_PID" -x lookback-hold)" 4
	within "descriptors" "$descriptors" $((48 + 7 * $(getconf _NPROCESSORS_ONLN)))
	"${INSIDE[@]}" find "$folder" -type f -delete
	wait_until pins_nothing "$folder"
	wait_until "${INSIDE[@]}" umount "$folder"
}

# start_server fork|exec WORKERS: each worker has 200 libraries. Sets SERVER_PID.
start_server() {
	local folder=$BATS_TEST_TMPDIR/libraries number
	mkdir "$folder"
	for number in {0..199}; do
		cp "$BUILD/tests/workloads/leaf-library.so" "$folder/$number.so"
	done
	WAIT_LIMIT=600 start_workload many-workers "$1" "$2" "$folder" 200
	SERVER_PID=$WORKLOAD_PID
}

# Has every worker run, and sets SNAPSHOT.
run_workers() {
	wait_until has_caught_up
	kill -USR1 "$SERVER_PID"
	WAIT_LIMIT=600 wait_until test -e "$BATS_TEST_TMPDIR/libraries/done"
	SECONDS=0 SNAPSHOT=$(lb snapshot)
	echo "# the snapshot took $SECONDS s, and has $(stat -c %s "$SNAPSHOT") bytes" >&3
	lb status --json | jq -c .code | tee status | sed 's/^/# /' >&3
}

# Of the samples in SNAPSHOT, 99% have a task and an object, and those in the libraries have their function,
# in the very library that the worker called, wherever it has that.
check_workers_are_named() {
	lookback dump "$SNAPSHOT" --samples --json | jq -cn '
		reduce inputs as $sample ({all: 0, named: 0, in_library: 0, right: 0};
			$sample.stack[0] as $top | .all += 1 |
			if $top.object and $sample.task.comm then .named += 1 else . end |
			if $top.object // "" | test("/libraries/") then
				.in_library += 1 |
				if $top.symbol == "leaf_function" and ($top.object | endswith("/\($sample.task.pid % 200).so"))
				then .right += 1 else . end
			else . end)' | tee counts | sed 's/^/# /' >&3
	jq -e '.named >= 0.99 * .all and .in_library >= 20 and .right == .in_library' counts
}

# serve before|after fork|exec WORKERS: a server that starts before the daemon, or after it.
serve() {
	# Each poll starts processes, which for minutes on end would be a storm of their own.
	# shellcheck disable=SC2034 # wait_until reads it
	local resident WAIT_INTERVAL=1
	require_recording
	cd "$BATS_TEST_TMPDIR" || return
	[[ $1 == after ]] || start_server "$2" "$3"
	SECONDS=0
	WAIT_LIMIT=600 start_daemon
	echo "# the start took $SECONDS s" >&3
	wait_until has_caught_up
	resident=$(memory_of "$DAEMON_PID" VmRSS)
	[[ $1 == before ]] || start_server "$2" "$3"
	run_workers
	jq -e '.journal.resets == 0 and .journal.sheds == 0' status
	check_workers_are_named
	check_memory "$resident" $((6 * 16 * MIB))
	within "descriptors" "$(descriptors_of "$DAEMON_PID")" $((48 + 7 * $(getconf _NPROCESSORS_ONLN)))
}
