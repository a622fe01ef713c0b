#!/usr/bin/env bats
# Whose tasks are recorded: a cgroup that comes and goes, and the machine as seen from a PID namespace.
load ../lib/common
load ../lib/triggers

setup() {
	require_recording
	cd "$BATS_TEST_TMPDIR" || return
}

teardown() {
	local status=0
	stop_workloads
	[[ ! ${INNER_PID-} ]] || kill "$INNER_PID"
	[[ ! ${DAEMON_PID-} ]] || kill -CONT "$DAEMON_PID"
	stop_daemon || status=$?
	[[ ! ${TOP-} ]] || find "$TOP" -depth -type d -delete
	return "$status"
}

# Sets GROUP to the path of a cgroup that does not exist, nor does its parent.
choose_cgroup() {
	make_test_cgroup
	GROUP=$TOP/app.slice/app.service
}

# spin_as NAME: uses 50 ms of CPU time in the cgroup.
spin_as() {
	cp "$(command -v hot-loop)" "$1"
	bash -c 'echo $$ >"$0/cgroup.procs" && exec "./$1" 0.05' "$GROUP" "$1" >/dev/null
}

make_cgroup() {
	mkdir -p "$GROUP"
	wait_until status_is '.cgroup.state == "recorded"'
}

sampled_names() {
	lookback dump "$1" --samples --json | jq -sr 'map(.task.comm // empty) | unique - ["bash"] | join(" ")'
}

@test "a cgroup is recorded from before it exists and across restarts, and each restart is a hole" {
	local file
	choose_cgroup
	start_daemon --set Source=sampling --set "CGroup=$GROUP" --set SampleFrequency=499 --set Trace=user
	status_is '.recording and .cgroup.state == "absent"'
	lb status | grep -x "scope  *the cgroup $GROUP, which does not exist at present"
	hot-loop 0.05
	file=$(lb snapshot)
	[[ ! $(sampled_names "$file") ]]
	lookback check "$file" | grep "warning: there is no cgroup $GROUP"

	make_cgroup
	spin_as first
	rmdir "$GROUP" "${GROUP%/*}"
	status_is '.cgroup.state == "absent"'
	make_cgroup
	hot-loop 0.05
	spin_as second
	file=$(lb snapshot)
	[[ $(sampled_names "$file") == 'first second' ]]
	lookback timeline "$file" --json | jq -e '[.tasks[] | select(.task.comm == "first", .task.comm == "second")]
		| length == 2'
	lookback check "$file" --json | jq -e '(.complete | not) and all(.warnings[]; test("no cgroup") | not)
		and ([.holes[] | select(.cause == "cgroup" and .kind == "samples").from] | unique | length) == 2'
}

@test "what ran in a new cgroup before the recorder could follow lies in the hole, and what ran before does not" {
	local file
	choose_cgroup
	mkdir -p "$GROUP"
	start_daemon --set Source=sampling --set "CGroup=$GROUP" --set SampleFrequency=499 --set Trace=user
	spin_as first
	lookback check "$(lb snapshot)" --json | jq -e 'all(.holes[]; .cause != "cgroup")'
	kill -STOP "$DAEMON_PID"
	rmdir "$GROUP"
	mkdir "$GROUP"
	spin_as unseen
	rmdir "$GROUP"
	kill -CONT "$DAEMON_PID"
	wait_until grep -q 'made anew' "$DAEMON_LOG"
	file=$(lb snapshot)
	[[ $(sampled_names "$file") == first ]]
	lookback dump "$file" --samples --json | jq -s 'map(.time) | max' >last
	lookback check "$file" --json | jq -e --argjson last "$(<last)" '(.complete | not) and
		any(.holes[]; .cause == "cgroup" and .from > $last and .until - .from > 50e6)'
}

@test "a path at which there can be no cgroup is refused" {
	choose_cgroup
	run -1 start_daemon --set "CGroup=$TOP/cgroup.procs"
	[[ $output == *'there can be no cgroup'* ]]
}

@test "in a PID namespace, a slow call's task has the id that it has there" {
	unshare --pid --fork --mount-proc true || cannot_run "no PID namespace can be made"
	cp "$BUILD/tests/workloads/incident" .
	# shellcheck disable=SC2034 # launch_daemon reads it
	DAEMON_WRAPPER=(unshare --pid --fork --kill-child --mount-proc)
	start_daemon --set Source=sampling --set Trigger.slow.Type=function --set "Trigger.slow.Program=$PWD/incident" \
		--set Trigger.slow.Function=serve_request --set Trigger.slow.SlowerThan=500ms
	INNER_PID=$(pgrep -P "$DAEMON_PID")
	wait_until trigger_is slow '.state == "armed"'
	nsenter --pid --target "$INNER_PID" sh -c 'echo $$ >id && exec ./incident slow'
	assert_shown "$(saved_by slow)" ".trigger.cause.task.pid == $(<id)"
}

@test "in a PID namespace, tasks outside are busy and have no name, and the way out is told" {
	local file remedy='--pid=host'
	unshare --pid --fork --mount-proc true || cannot_run "no PID namespace can be made"
	# shellcheck disable=SC2034 # launch_daemon reads it
	DAEMON_WRAPPER=(unshare --pid --fork --kill-child --mount-proc)
	start_daemon --set Source=sampling --set SampleFrequency=499 --set CPUs=0
	INNER_PID=$(pgrep -P "$DAEMON_PID")
	taskset -c 0 hot-loop 0.2
	file=$(lb snapshot)

	lookback dump "$file" --samples --json | jq -se 'map(select(.task.comm == "(outside)")) | length >= 50
		and all(.[]; .task.pid == null and all(.stack[]; .object == null or (.address | test("^0xffff"))))'
	lookback dump "$file" --samples --json | jq -se 'all(.[] | select(.task.tid == 0); any(.stack[]; .symbol
		// "" | test("idle|cpu_startup_entry")))'
	lookback timeline "$file" --json --comm '(outside)' >tasks
	jq -e '.tasks | length == 1 and .[0].total >= 100e6' tasks
	lookback trim "$file" -o trimmed.lbk
	assert_same <(jq .tasks[0].count tasks) <(lookback timeline trimmed.lbk --json --comm '(outside)' |
		jq .tasks[0].count)
	lookback check "$file" --json | jq -e '(.complete | not) and any(.holes[]; .cause == "pid-namespace")'

	lookback show "$file" | grep -e "$remedy"
	grep -e "$remedy" "$DAEMON_LOG"
	lb doctor --json | jq -e --arg remedy "$remedy" '.checks[] | select(.name == "pid_namespace")
		| .result == "limited" and (.remedy | contains($remedy))'
}
