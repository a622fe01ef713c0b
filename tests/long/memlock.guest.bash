# shellcheck shell=bash

scenario_low_limit() {
	# shellcheck disable=SC2034 # launch_daemon uses it
	DAEMON_WRAPPER=(prlimit --memlock=65536 setpriv --bounding-set '-ipc_lock,-sys_resource')
	attempt intel_pt --set Source=intel_pt --set RingSize=4M
	attempt auto --set Source=auto --set RingSize=4M
}
