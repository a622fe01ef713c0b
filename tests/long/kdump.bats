#!/usr/bin/env bats
# The whole way under systemd, with the kdump-tools of the kernel's own Debian release and its crashkernel=, unless
# CRASHKERNEL gives another. makedumpfile is this machine's, which may be older than the kernel.
load ../lib/vm

# unpack_package SUITE DIR
unpack_package() {
	unpack_packages "$1/amd64" "$2" kdump-tools
}

# shellcheck disable=SC2154 # cache.bash sets them
fetch_package() (
	# shellcheck source=../vm/machine/cache.bash
	source "$SOURCE_ROOT/tests/vm/machine/cache.bash"
	suite=${kernel_suites[$VM_KERNEL]%-backports}
	cached "$cache/kdump-tools-$suite" unpack_package "$suite"
	echo "$cache/kdump-tools-$suite"
)

boot() {
	"$SOURCE_ROOT/tests/vm/ptvm" --kernel "$VM_KERNEL" --systemd --memory 1G --disk disk --out out --timeout 1500 \
		"${@:2}" "BUILD=$BUILD $BATS_TEST_DIRNAME/kdump-tools $1" 3>&-
}

# crash SCENARIO [PTVM_OPTION]...: requires that the crash kernel ends in a reboot.
crash() {
	local reason package reserve
	reason=$("$SOURCE_ROOT/tests/vm/ptvm" --check 2>&1) || cannot_run "$reason"
	[[ $1 =~ ${VM_SCENARIOS:-.} ]] || skip "not in VM_SCENARIOS"
	cd "$BATS_TEST_TMPDIR" || return
	package=$(fetch_package)
	reserve=$(sed -n 's/.*crashkernel=\([^ "]*\).*/\1/p' "$package/etc/default/grub.d/kdump-tools.cfg")
	run -125 boot "$1 $package" --append "crashkernel=${CRASHKERNEL:-$reserve}" "${@:2}"
	echo "$output"
	cat out/rescue.log
	[[ $output == *'reboot: Restarting system'* ]]
}

# copy_dumps FOLDER: the guest's /var/crash, from its disk, becomes FOLDER/crash.
copy_dumps() {
	mkdir "$1"
	/sbin/e2fsck -p disk || (($? == 1))
	/sbin/debugfs -R "rdump /upper/var/crash $1" disk
}

# assert_whole DUMP. kdump-tools names a dump even if makedumpfile died, but only a whole one has the last mark.
assert_whole() {
	(($# == 1 && $(stat -c %s "$1") > 10000000))
	[[ $(head -c 12 "$1") == makedumpfile && $(tail -c 16 "$1" | od -An -tx1 | tr -d ' ') =~ ^f{32}$ ]]
	makedumpfile -R reassembled <"$1"
}

@test "a panic leaves a whole dump, and one exact snapshot that is stored and handed on" {
	crash recorded --truth out/truth
	grep 'memory is available' out/rescue.log | sed 's/^/# /' >&3
	copy_dumps before
	assert_whole before/crash/*/dump.*
	boot after
	copy_dumps after
	diff -r before after
	cd out
	cat doctor journal list

	grep '^ok  *crash  *ready' doctor
	if grep -q 'made in the crash kernel' doctor; then
		grep '^/var/lib/lookback/spool/.*: saved ' journal
	fi
	[[ $(<result) == $'success\nsuccess' && ! -e store/spool ]]
	(($(grep -c kernel-crash.lbk list) == 1 && $(grep -c ': saved ' journal) == 1))
	(($(grep -c '^handed /var/lib/lookback/.*-kernel-crash.lbk$' journal) == 1))
	run -1 grep -E '^lookback: |no snapshot|cannot' journal

	mkdir stored
	cp store/*-kernel-crash.lbk stored/snapshot.lbk
	decode stored show | tee shown
	grep -x 'Kernel panic - not syncing: sysrq triggered crash' shown
	grep -E '^how cpu[01] got there, in culprit/' shown
	grep -E '  (__libc_)?write \[libc.so.6\]$' shown
	grep -E '  sysrq_handle_crash$' shown
	assert_full_rings stored '.warnings == []' '.gaps == []' 'all(.cpus[]; .trace_bytes > 4000000)'
	judge_branches stored
}

@test "a rescue that is killed for its memory, and then hangs, costs neither the dump nor the reboot" {
	crash misbehaving
	copy_dumps saved
	assert_whole saved/crash/*/dump.*
	grep -x "the dump has $(stat -c %s saved/crash/*/dump.*) bytes" out/rescue.log
	grep -x 'the glutton ended with 137' out/rescue.log
}
