# shellcheck shell=bash
# Lockdown cannot be undone, so this has a boot of its own.
# machine: --append lockdown=confidentiality

# shellcheck source=../lib/cpu1-windows.bash
source "$SOURCE_ROOT/tests/lib/cpu1-windows.bash"

scenario_lockdown() {
	mount -t securityfs securityfs /sys/kernel/security
	trace_cpu1
	in_window denied mixed-work 10
}
