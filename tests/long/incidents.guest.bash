# shellcheck shell=bash
# machine: --systemd --append pti=off
# Stages one incident after another under the shipped unit, and keeps the store. One that leaves no file fails only
# its own test.

STORE=/var/lib/lookback SOCKET=/run/lookback/control.sock
BIN=/dev/shm/incidents TROUBLE=/sys/module/trouble/parameters

keep_results() {
	local status=$?
	set +e
	trap - ERR
	stop_workloads
	cp "$STORE"/*.lbk "$OUT"
	journalctl --sync
	journalctl -b --no-pager -o short-monotonic >"$OUT/journal"
	exit "$status"
}

# Each victim has a name of its own.
name_programs() {
	local pair
	install -d -m 755 "$BIN"
	for pair in failing:{quitter,latecomer,stuck,reaped,glutton,hoarder,nibbler} incident:{crasher,hidden,command,child} \
		caught-fault:runtime; do
		cp "$BUILD/tests/workloads/${pair%:*}" "$BIN/${pair#*:}"
	done
	for pair in sleeper spinner slow-caller reaper; do
		cp /bin/sh "$BIN/$pair"
	done
	cp /out/incidents/go-server /lib/x86_64-linux-gnu/libc.so.6 "$BIN"
}

# serve NAME [SYSTEMD_RUN_OPTION...] -- ARG...: runs the program NAME as NAME.service.
serve() {
	local name=$1 options=()
	while shift && [[ $1 != -- ]]; do
		options+=("$1")
	done
	systemd-run --quiet --no-block "--unit=$name" -p LimitCORE=0 -p "StandardOutput=file:$BIN/$name.out" \
		"${options[@]}" "$BIN/$name" "${@:2}"
}

serve_until_ready() {
	serve "$@"
	wait_until grep -qsx ready "$BIN/$1.out"
}

is_armed() {
	daemon-status "$SOCKET" >"$OUT/status.json" && ! grep -q '"arming"' "$OUT/status.json"
}

start_service() {
	rm -rf "$STORE" /var/cache/lookback
	install "$BUILD/lookbackd" /usr/local/sbin
	cp "$SOURCE_ROOT"/systemd/lookbackd.{service,socket} /run/systemd/system
	systemd-sysusers "$SOURCE_ROOT/systemd/lookback.conf"
	mkdir /run/systemd/system/lookbackd.service.d
	printf '[Service]\nExecStart=\nExecStart=lookbackd --config /run/lookbackd.conf\n' \
		>/run/systemd/system/lookbackd.service.d/config.conf
	cat >/run/lookbackd.conf <<-CONF
		[Recorder]
		Source=sampling
		CodeWait=60s
		[Trigger versioned]
		Type=function
		Program=$BIN/libc.so.6
		Function=sched_getaffinity
		[Trigger slow]
		Type=function
		Function=trouble_sleep
		SlowerThan=500ms
		[Trigger pressure]
		Type=pressure
		Resource=memory
		CGroup=system.slice/nibbler.service
		Threshold=500ms
		RateLimitBurst=1
		[Trigger own-pattern]
		Type=kernel-log
		Pattern=forged
	CONF
	systemctl daemon-reload
	systemctl start lookbackd
	WAIT_INTERVAL=2 wait_until is_armed
	WAIT_INTERVAL=2 wait_until has_caught_up
}

count_files() {
	find "$STORE" -name "*-auto-$1.lbk" | wc -l
}

has_more_files() {
	(($(count_files "$1") > $2))
}

# stage TRIGGER_GLOB COMMAND...: and waits for one more file of such a trigger.
stage() {
	local before
	before=$(count_files "$1")
	"${@:2}" || true
	WAIT_LIMIT=60 WAIT_INTERVAL=1 wait_until has_more_files "$1" "$before" || true
	echo "$SECONDS s: $*"
}

reap() {
	serve reaped -- hang
	wait_until pgrep -x reaped
	serve reaper -- -c "kill -KILL $(pgrep -x reaped)"
}

stage_services() {
	stage service-failure serve latecomer -p Type=notify -p TimeoutStartSec=5 -- hang
	stage '[ps]*' serve stuck -p WatchdogSec=5 -- hang
	stage service-failure reap
	systemctl daemon-reexec
	stage service-failure serve quitter -- exit
}

stage_memory() {
	stage oom-kill serve glutton -p MemoryMax=16M -p MemorySwapMax=0 -- eat
	serve_until_ready hoarder -p OOMScoreAdjust=1000 -- hoard
	stage oom-kill tee /proc/sysrq-trigger <<<f
	stage pressure systemctl kill -s USR1 nibbler
	systemctl stop nibbler
}

stage_crashes() {
	stage process-crash serve crasher -- crash
	stage process-crash serve go-server -- panic
	stage process-crash "$BIN/runtime" abort
	start_workload rival-tracer signal:signal_deliver
	stage process-crash "$BIN/hidden" crash
	stop_workloads
}

is_in_trouble() {
	grep -q trouble_sleep "/proc/$1/stack"
}

# More calls are under way than a kretprobe follows by default.
crowd_and_call() {
	local pid pids=()
	for _ in {1..16}; do
		echo 100000 >$TROUBLE/sleep &
		pids+=($!)
	done
	for pid in "${pids[@]}"; do
		wait_until is_in_trouble "$pid"
	done
	"$BIN/slow-caller" -c "echo 700 >$TROUBLE/sleep"
}

stage_kernel() {
	stage own-pattern tee /dev/kmsg <<<'<4>WARNING: CPU: 0 PID: 1 at forged.c:1 forged+0x1/0x2'
	stage warning tee $TROUBLE/warn <<<1

	# As after the tenth report.
	sysctl -q kernel.hung_task_warnings=0 kernel.hung_task_timeout_secs=2
	stage hung-task serve sleeper -- -c "echo 7000 >$TROUBLE/sleep"
	sysctl -q kernel.hung_task_timeout_secs=600
	WAIT_LIMIT=60 wait_until has_more_files slow 0 || true

	echo 3 >/sys/module/rcupdate/parameters/rcu_cpu_stall_timeout
	stage rcu-stall serve spinner -p CPUAffinity=1 -- -c "echo 8000 >$TROUBLE/spin; sleep 600; exit"
	echo 21 >/sys/module/rcupdate/parameters/rcu_cpu_stall_timeout

	stage versioned env "LD_LIBRARY_PATH=$BIN" nproc
	stage slow crowd_and_call
}

record_command() (
	prepare_daemon
	lookbackd "${DAEMON_ARGS[@]}" --set Source=sampling -- sh -c "$BIN/child crash; exec $BIN/command crash" || true
	cp "$STORE"/*.lbk "$OUT" || true
)

scenario_incidents() {
	trap keep_results EXIT
	ulimit -c 0
	dmesg --console-level emerg
	insmod "$MODULES/trouble.ko"
	name_programs
	serve_until_ready nibbler -p User=nobody -p MemoryHigh=16M -- nibble
	# As systemd 257 does.
	chown nobody /sys/fs/cgroup/system.slice/nibbler.service/memory.pressure
	start_service
	stage_services
	stage_memory
	stage_crashes
	stage_kernel
	systemctl stop lookbackd.socket lookbackd
	record_command
}
