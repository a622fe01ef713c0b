# shellcheck shell=bash

scenario_pairs() {
	insmod "$MODULES/pesterer.ko"
	start_tracing --set RingSize=16M --set CPUs=1 --set Trace=kernel
	leave_cpu1_quiet
	# In user mode, the trace would begin at the handler whether or not the interrupt is in it.
	start_workload taskset -c 1 bash -c 'echo ready; exec cat /dev/urandom >/dev/null'
	echo 1 >/sys/module/pesterer/parameters/pester
	snapshot_by_signal pairs
	rmmod pesterer
}
