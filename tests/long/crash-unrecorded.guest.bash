# shellcheck shell=bash
# shellcheck source=../lib/crash-guest.bash
source "$SOURCE_ROOT/tests/lib/crash-guest.bash"

has_no_journal() {
	! grep -q 'array_map_alloc\|bpf_map_area_mmapable_alloc\|__bpf_map_area_alloc' /proc/vmallocinfo
}

# A daemon that is killed cannot erase its marks, and free memory keeps them.
scenario_killed() {
	start_daemon --set Source=sampling --set Trace=user
	kill -KILL "$DAEMON_PID"
	wait_until has_no_journal
	echo c >/proc/sysrq-trigger
}

after_crash_killed() {
	save_dump elf -E -d $((DUMP_LEVEL & 15))
}
