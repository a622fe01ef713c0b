#!/usr/bin/env bats
# The whole way under systemd: Debian's kdump-tools saves the dump, and the next boot recovers it.
load ../lib/vm

boot() {
	"$SOURCE_ROOT/tests/vm/ptvm" --kernel "$VM_KERNEL" --systemd --memory 1280M --append crashkernel=512M \
		--disk disk --out out --timeout 1200 "BUILD=$BUILD $BATS_TEST_DIRNAME/kdump-tools $*" 3>&-
}

@test "after a crash and a reboot, the store has one snapshot of the crash" {
	reason=$("$SOURCE_ROOT/tests/vm/ptvm" --check 2>&1) || cannot_run "$reason"
	cd "$BATS_TEST_TMPDIR"
	# shellcheck source=../vm/machine/cache.bash
	(source "$SOURCE_ROOT/tests/vm/machine/cache.bash" &&
		scratch=$PWD/scratch unpack_packages "$(host_suite)/amd64" package kdump-tools)
	run -125 boot crash "$PWD/package"
	echo "$output"
	grep '^ok  *crash  *ready' out/doctor
	boot after
	cd out
	lookback show store/*.lbk >shown
	cat journal shown

	[[ $(<signature) == makedumpfile && $(<result) == success ]]
	cmp dumps-before dumps-after
	(($(grep -c kernel-crash.lbk list) == 1 && $(grep -c ': saved ' journal) == 1))
	grep -x 'Kernel panic - not syncing: sysrq triggered crash' shown
	grep -E '^how cpu[01] got there, in culprit/' shown
	grep -E '  (__libc_)?write \[libc.so.6\]$' shown
	grep -E '  sysrq_handle_crash$' shown
	lookback check --json store/*.lbk | jq -e '.errors == 0 and .branches > 100000 and .warnings == []'
}
