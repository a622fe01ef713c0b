#!/usr/bin/env bats
# OOM kills and services' failures. A systemd of the test's own, with its own /run and cgroup, stands for the system's.
# shellcheck disable=SC2016,SC2034 # $stack is jq's, and start_daemon reads DAEMON_WRAPPER

load ../lib/common
load ../lib/control
load ../lib/triggers

setup() {
	local root
	require_recording
	cd "$BATS_TEST_TMPDIR" || return
	ulimit -c 0
	root=$(findmnt -nt cgroup2 -o TARGET | head -1)
	[[ -w $root ]] || cannot_run "no cgroup can be made"
	TOP=$(mktemp -d "$root/lookback-test-XXXXXX")
	mkdir run units none
	WITH_OWN_RUN=(unshare --mount sh -c 'mount --bind "$0" /run && exec "$@"' "$PWD/run")
	FAILING=$BUILD/tests/workloads/failing
}

is_empty() {
	grep -qx 'populated 0' "$TOP/cgroup.events"
}

teardown() {
	stop_workloads
	if [[ ${TOP-} ]]; then
		echo 1 >"$TOP/cgroup.kill"
		wait_until is_empty
		find "$TOP" ${LIMITED:+"$LIMITED"} -depth -type d -delete
	fi
	stop_daemon
}

manager() {
	XDG_RUNTIME_DIR=/run "${WITH_OWN_RUN[@]}" systemctl --user "$@"
}

# start_services [DAEMON_ARG...]
start_services() {
	[[ -x /lib/systemd/systemd ]] || cannot_run "systemd is not installed"
	mkdir -p run/systemd/system
	echo '[Unit]' >units/default.target
	# It takes charge of the cgroup that it starts in, in every hierarchy that it sees.
	env -i XDG_RUNTIME_DIR=/run HOME="$PWD" SYSTEMD_UNIT_PATH="$PWD/units" SYSTEMD_GENERATOR_PATH="$PWD/none" \
		SYSTEMD_ENVIRONMENT_GENERATOR_PATH="$PWD/none" PATH="$PATH" "${WITH_OWN_RUN[@]}" sh -c '
		echo $$ >"$0/cgroup.procs" && umount -R /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup &&
		exec /lib/systemd/systemd --user --log-target=console' "$TOP" >systemd.log 2>&1 3>&- &
	disown
	wait_until test -S run/systemd/private
	DAEMON_WRAPPER=("${WITH_OWN_RUN[@]}")
	start_daemon --set Trigger.service-failure.Enabled=yes "$@"
	trigger_is service-failure '.state == "armed" and .why == null'
}

# serve NAME SETTING...
serve() {
	printf '%s\n' '[Unit]' DefaultDependencies=no StartLimitIntervalSec=0 '[Service]' StandardOutput=null \
		"${@:2}" >"units/$1.service"
	manager daemon-reload
	manager start --no-block "$1"
}

find_file() {
	local file
	for file in "$STORE"/*.lbk; do
		[[ -f $file ]] && tar -xOf "$file" manifest.json | jq -e ".victim.unit == \"$1.service\"" >/dev/null &&
			echo "$file"
	done | grep .
}

# file_of NAME: waits for a file that names the service, and prints the paths of all such.
file_of() {
	wait_until find_file "$1"
}

@test "a service's exit, timeout and failing ExecStartPre are saved with their stacks, and its orderly end is not" {
	start_services
	serve orderly "ExecStart=$FAILING hang"
	serve accepted "ExecStart=$FAILING exit" SuccessExitStatus=3
	manager stop orderly
	serve quits "ExecStart=$FAILING exit"
	serve late "ExecStart=$FAILING hang" Type=notify TimeoutStartSec=200ms
	serve unready "ExecStartPre=$FAILING exit" ExecStart=/bin/true

	file=$(file_of quits)
	assert_shown "$file" '.trigger.detail | test("^quits.service failed: failing/[0-9]+ exited with status 3$")' \
		'.trigger.victim | .exit_status == 3 and .result == "exit-code" and .signal == null' \
		'.trigger.victim.pid == .trigger.cause.task.pid and .trigger.sender == null' '.trigger.cause.since == null'
	file=$(file_of late)
	assert_shown "$file" '.trigger.victim | .comm == "failing" and .signal == "SIGTERM" and .result == "timeout"' \
		'.trigger.sender | .comm == "systemd" and (.kernel | not)' '$stack | index("take_lock")'
	lookback show "$file" | grep -A2 -E '^victim: failing/[0-9]+ in late.service$' |
		grep -E '^  got SIGTERM from systemd/[0-9]+ in init.scope$'
	assert_shown "$(file_of unready)" '.trigger.victim | .comm == "failing" and .exit_status == 3'
	trigger_is service-failure '.fired == 3'
}

@test "a crash or a watchdog, and the failure that follows, give one file" {
	start_services --set Trigger.process-crash.Enabled=yes \
		--set 'Trigger.process-crash.Filter=comm == "failing" || comm == "incident"'
	serve crashes "ExecStart=$BUILD/tests/workloads/incident crash"
	serve stuck "ExecStart=$FAILING hang" WatchdogSec=200ms
	assert_shown "$(file_of crashes)" '.trigger.name == "process-crash" and .trigger.sender.kernel'
	assert_shown "$(file_of stuck)" '.trigger.victim | .signal == "SIGABRT" and .result == "watchdog"' \
		'.trigger.sender.comm == "systemd"' '$stack | index("take_lock")'
	wait_until has_joined 2
	status_is '[.triggers[].fired] | add == 2'
}

has_joined() {
	(($(grep -c 'another has one of the same failure' "$DAEMON_LOG") == $1))
}

@test "a restart loop hides no other service, also after systemd has executed itself anew" {
	start_services --set Trigger.service-failure.RateLimitBurst=1
	serve loop "ExecStart=$FAILING exit" Restart=always RestartSec=10ms
	wait_until trigger_is service-failure '.suppressed > 10'
	manager stop loop
	serve killed "ExecStart=$FAILING hang"
	manager start killed
	pid=$(manager show -P MainPID killed)
	manager daemon-reexec
	kill -KILL "$pid"
	assert_shown "$(file_of killed)" ".trigger.victim | .pid == $pid and .signal == \"SIGKILL\"" \
		".trigger.sender.pid == $BASHPID"
	trigger_is service-failure '.fired == 2 and .state == "armed"'
	run -1 grep 'not armed' "$DAEMON_LOG"
}

@test "without systemd the trigger is off, and says so only when asked" {
	DAEMON_WRAPPER=("${WITH_OWN_RUN[@]}")
	start_daemon --set Trigger.service-failure.Enabled=yes
	trigger_is service-failure '.state == "off" and .why == "systemd does not run this machine"'
	run -1 grep service-failure "$DAEMON_LOG"
}

# Sets LIMITED to a cgroup with little memory, in whichever hierarchy has that controller.
limit_memory() {
	local root
	if [[ -e $TOP/memory.max ]]; then
		echo 16M >"$TOP/memory.max"
		[[ ! -e $TOP/memory.swap.max ]] || echo 0 >"$TOP/memory.swap.max"
		return
	fi
	root=$(findmnt -nt cgroup -O memory -o TARGET) || cannot_run "no cgroup can limit memory"
	LIMITED=$(mktemp -d "$root/lookback-test-XXXXXX")
	echo 16M >"$LIMITED/memory.limit_in_bytes"
	echo 0 >"$LIMITED/memory.swappiness"
}

@test "an OOM kill names its victim, its unit and the limit, and a plain SIGKILL is none" {
	limit_memory
	mkdir "$TOP/hog.service"
	start_daemon --set Trigger.oom-kill.Enabled=yes
	hot-loop 0.1
	run -137 sh -c 'kill -KILL $$'
	run -137 sh -c 'for group in "$@"; do echo $$ >"$group/cgroup.procs"; done; exec failing eat' - \
		"$TOP/hog.service" ${LIMITED:+"$LIMITED"}
	assert_shown "$(saved_by oom-kill)" '.trigger.detail | test("^failing/[0-9]+ was killed for lack of memory$")' \
		'.trigger.victim | .unit == "hog.service" and .signal == "SIGKILL"' '.trigger.sender.kernel' \
		'$stack | index("eat_memory")' '.trigger.log | test("Memory cgroup out of memory: Killed process")'
	trigger_is oom-kill '.fired == 1 and .suppressed == 0'

	lookback trim "$(saved_by oom-kill)" -o whole.lbk
	assert_shown whole.lbk '.trigger.victim.comm == "failing"'
	lookback trim whole.lbk --comm hot-loop -o other.lbk
	assert_shown other.lbk '.trigger.victim == null and .trigger.sender == null'
}

@test "a service's memory pressure is watched without CAP_DAC_OVERRIDE, though the file is its user's" {
	[[ -e $TOP/memory.pressure ]] || cannot_run "the kernel does not measure pressure"
	chown 4242 "$TOP/memory.pressure"
	DAEMON_WRAPPER=(setpriv --bounding-set -dac_override)
	start_daemon --set Trigger.p.Type=pressure --set Trigger.p.Resource=memory --set Trigger.p.Threshold=1s \
		--set "Trigger.p.CGroup=$TOP"
	trigger_is p '.state == "armed"'
	run -1 grep -E '^Uid:.*4242' "/proc/$DAEMON_PID"/task/*/status
}
