# shellcheck shell=sh
# Sourced by /lib/lsb/init-functions. See lookback-recover(1).
#
# In the crash kernel, kdump-tools' init script saves and syncs the dump, and then calls `reboot -f`. It has no
# hook between the two, which is the one place where nothing that Lookback does can cost the dump.
if [ "${0##*/}" = kdump-tools ]; then
	reboot() {
		# The unit has a shorter limit of its own. This one is for a mount or a process that never ends.
		timeout --signal=KILL 210 systemctl --no-ask-password start lookback-rescue.service </dev/null || :
		command reboot "$@"
	}
fi
