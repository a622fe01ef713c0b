# shellcheck shell=bash
# The recorder on a cs_etm PMU that replays the streams which coresight.prepare.bash has encoded.

STREAMS=/out/coresight-streams SINKS=/sys/kernel/debug/cs_replay

# start_replay MODULE_PARAMETER...: the streams are of the threads 4242 and 4243.
start_replay() {
	local tid
	mountpoint -q /sys/kernel/debug || mount -t debugfs none /sys/kernel/debug
	insmod "$MODULES/cs_replay.ko" "$@"
	trap 'end_replay; end_scenario' EXIT
	for tid in 4242 4243; do
		wait_until foreign-code "$STREAMS/arm-program" "$tid"
		WORKLOAD_PIDS+=("$tid")
	done
}

# Keeps the status. With the module gone, Source=auto is Intel PT again for the scenarios that follow.
end_replay() {
	local status=$?
	stop_daemon || status=1
	rmmod cs_replay || status=1
	return "$status"
}

# replay NAME SINK:STREAM...
replay() {
	local pair
	for pair in "${@:2}"; do
		cat "$STREAMS/${pair#*:}" >"$SINKS/${pair%:*}"
	done
	kill -STOP 4242 4243
	kill -CONT 4242 4243
	snapshot_by_signal "$1"
}

scenario_shared_sink() {
	start_replay
	attempt no-such-sink --set Source=coresight --set Sink=tmc_etf9
	start_daemon --set RingSize=128K --set Sink=tmc_etr0
	lookback doctor --json --socket "$SOCKET" >"$OUT/doctor.json"
	lookback status --json --socket "$SOCKET" >"$OUT/status.json"
	replay whole shared:fixed
	replay wrapped shared:repeated
}

scenario_own_sinks() {
	start_replay trbe=1
	start_daemon --set Source=coresight --set Trace=user --set RingSize=16K
	replay wrapped cpu0:raw0 cpu1:raw1
}

# The CPUs are Neoverse N2.
scenario_dynamic_ids() {
	start_replay trbe=1 midr=0x00000000410fd493 "report_id=0x$(grep -m1 ' perf_report_aux_output_id$' /proc/kallsyms | cut -d' ' -f1)"
	attempt own-sinks --set Source=coresight
	start_daemon --set Source=coresight --set Trace=user --set Sink=tmc_etr0
	replay whole shared:dynamic
}
