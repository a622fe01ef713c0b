# shellcheck shell=bash
# machine: --append pti=off
# A boot of its own, since a kernel that has had an oops looks for hung tasks no more.

# shellcheck source=../lib/triggers-guest.bash
source "$SOURCE_ROOT/tests/lib/triggers-guest.bash"

# The rings are small, so that they have lapped long before these triggers come.
scenario_late() {
	mkdir -p /sys/fs/cgroup/hogs
	start_watching --set RingSize=32K <<-CONF
		[Trigger lockup]
		Enabled=yes
		[Trigger hung-task]
		Enabled=yes
		[Trigger pressure]
		Type=pressure
		Resource=cpu
		CGroup=hogs
		Threshold=1s
		Window=2s
	CONF
	sysctl -q kernel.hung_task_timeout_secs=1
	make_trouble sleep 4000
	sysctl -q kernel.hung_task_timeout_secs=120
	keep hung-task

	sysctl -q kernel.watchdog_thresh=1
	make_trouble spin 4000
	sysctl -q kernel.watchdog_thresh=10
	keep lockup

	for _ in 1 2; do
		start_workload sh -c 'echo $$ >/sys/fs/cgroup/hogs/cgroup.procs && exec taskset -c 1 incident hog'
	done
	keep pressure
}
