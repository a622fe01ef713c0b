# shellcheck shell=bash
# The load of the benchmarks in the emulated machine: processes that come and go, files, pipes and computation.

busy_round() {
	stat /usr/share/doc/[a-d]* | sort | gzip -1 >/dev/null
	mixed-work 1000
}
export -f busy_round

# shellcheck disable=SC2034,SC2016 # for those who source this; the inner shell expands it
LAP_RINGS=(bash -c 'for cpu in 0 1; do taskset -c $cpu bash -c "for _ in {1..12}; do busy_round; done" & done; wait')

keep_cpus_busy() {
	local cpu
	for ((cpu = 0; cpu < $(nproc); cpu++)); do
		start_workload taskset -c "$cpu" bash -c 'echo ready; while :; do busy_round; done'
	done
}
