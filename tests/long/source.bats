#!/usr/bin/env bats
# Source lines of the kernel, from Debian's debug package, and of large programs.
load ../lib/vm
load ../lib/source

setup() {
	scenario programs
	KERNEL=$("$SOURCE_ROOT/tests/vm/debug-kernel" "$VM_KERNEL")
	VMLINUX=$(echo "$KERNEL"/usr/lib/debug/boot/vmlinux-*)
}

@test "one diff leads from EINVAL to the kernel's line" {
	local answer=$BATS_TEST_TMPDIR/answer offset line
	decode refusal diff --symfs "$KERNEL" --syscalls --call perf_event_open@7 | tee "$answer"
	assert_fits_screen "$answer"
	offset=$(decode refusal diff --syscalls --call perf_event_open@7 --json |
		jq '.partings[] | select(.sides[0].error.name == "EINVAL" and .at.symbol == "perf_event_alloc").at.offset')
	line=$(addr2line -e "$VMLINUX" "perf_event_alloc+$(printf %#x "$offset")" | sed 's/.*://; s/ .*//')
	grep -A 1 "then in perf_event_alloc, kernel/events/core.c:$line\$" "$answer" |
		grep -E '^  @7 (jumps|goes on) to line [0-9]+, and returns -22 \(EINVAL\) from line [0-9]+$'
}

@test "gdb has the kernel's lines" {
	decode refusal gdb --symfs "$KERNEL" --call perf_event_alloc@7 -- -nx -batch -ex next -ex next -ex reverse-finish -ex bt |
		grep -E '^#0 .*__do_sys_perf_event_open .* at \S*kernel/events/core.c:[0-9]+$'
}

@test "100,000 traced addresses from GCC and Clang have the lines and inlined frames of llvm-symbolizer" {
	local compiler total=0 symfs=$BATS_TEST_TMPDIR/symfs
	mkdir "$symfs"
	ln -s "$VMLINUX" "$symfs/vmlinux"
	ln -s "$VM_RESULTS"/programs/lookback-* "$symfs"
	for compiler in gcc clang; do
		decode $compiler dump --instructions --json --symfs "$symfs" | "$SOURCE_ROOT/tests/lib/lines-agree.py" \
			"lookback-$compiler=$symfs/lookback-$compiler" "[kernel]=$VMLINUX" >"$symfs/count"
		((total += $(<"$symfs/count")))
	done
	echo "# $total addresses" >&3
	((total >= 100000))
}
