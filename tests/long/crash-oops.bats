#!/usr/bin/env bats
# An oops in a module that the daemon never heard of, with three daemons recording, and dumps that lack things.
# shellcheck disable=SC2016 # jq's variables
load ../lib/crash

BLAME='$path[-5:] == ["param_attr_store", "wrecker_call", "wrecker_culprit", "[unknown]", "asm_exc_page_fault"]'

@test "show names the function that wrecked its stack, which the kernel's backtrace cannot" {
	scenario wrecked
	sed -n '/BUG: /,$p' dmesg >"$BATS_TEST_TMPDIR/oops"
	grep 'Call Trace' "$BATS_TEST_TMPDIR/oops"
	run -1 grep 'wrecker_\|vfs_write' "$BATS_TEST_TMPDIR/oops"
	recover flattened --cache cache
	assert_show "$RECOVERED" "$BLAME" '$path | index("vfs_write")' \
		'.crash.message == "BUG: unable to handle page fault for address: ffffffffdead0000"' \
		'.crash.fault | .event == "page fault" and .place.address == "0xffffffffdead0000"' \
		'.crash.fault.branches | .[-1].to.address == "0xffffffffdead0000" and any(.from.symbol == "wrecker_culprit")'
	assert_show "$RECOVERED" '.trigger.site | .address == "0xffffffffdead0000" and .instruction == null'
	decode "$RECOVERED" show --symfs "$VM_RESULTS/modules" | grep -E '^  wrecker_culprit \[wrecker\] +\S*wrecker.c:[0-9]+$'
}

@test "records that were never drained count, and a file that changed since its copy is a gap" {
	scenario wrecked
	recover flattened --cache cache
	assert_report "$RECOVERED" '.gaps | length > 0 and all(.cause == "no-code" and (.object | endswith("/changed")))'
	assert_nothing_wrong "$RECOVERED"
	decode "$RECOVERED" trim --last 3s -o last.lbk
	mv "$RECOVERED"/{last,snapshot}.lbk
	count_branches "$RECOVERED"
	assert_some_branch 'comm == "mixed-work" && from_name == "mixed_round" && to_name == "step_add"'
	assert_no_branch 'comm == "changed" && to_name ~ /^(mixed_round|hot_function)$/'
}

@test "an ELF dump gives the same trace as a flattened one" {
	scenario wrecked
	recover flattened --cache cache
	flattened=$(tar -xOf "$RECOVERED/snapshot.lbk" cpu1/trace cpu1/samples | cksum)
	recover elf --cache cache
	[[ $output != *lacks* && $(tar -xOf "$RECOVERED/snapshot.lbk" cpu1/trace cpu1/samples | cksum) == "$flattened" ]]
	assert_show "$RECOVERED" "$BLAME"
}

@test "a daemon that only samples is recovered too" {
	scenario wrecked
	recover flattened --cache cache
	[[ $output == *"--pid $(<sampler.pid) chooses"* ]]
	recover flattened --cache sampler-cache --pid "$(<sampler.pid)"
	assert_report "$RECOVERED" '.samples > 1000' '.cpus | length == 2'
	assert_show "$RECOVERED" '.source == "sampling" and .crash.cpu == 1' '.cpus[1].task.comm == "bash"' \
		'.cpus[1].sampled.time > -1e9' '.hot_stacks | any(.stack[0].symbol)'
	decode "$RECOVERED" dump --samples | grep -q 'entry_SYSCALL_64'
	recover flattened --pid 1
	[[ $output == *'no lookbackd with pid 1 was recording' ]]
}

@test "a daemon without BPF says what a crash would lose, and its samples are recovered" {
	scenario wrecked
	jq -e '.crash_loses == []' sampler.json
	jq -e '.crash_loses[0] | test("code of programs.*without BPF")' without-bpf.json
	recover flattened --pid "$(<without-bpf.pid)"
	[[ $output == *'the recorder had no BPF'* ]]
	assert_report "$RECOVERED" '.samples > 10'
}

kernel_branches() (
	set -o pipefail
	decode "$1" dump --branches | awk '/ => oops_enter\+0x0$/ { reports = 1 }
		!reports && $4 == "=>" && $3 ~ /^ffff/ && $5 ~ /^ffff/ { print $1, $3, $5 }' | cksum
)

unknown_kernel_targets() (
	set -o pipefail
	decode "$1" dump --branches | awk '$4 == "=>" && $5 ~ /^ffff/ && $NF == "[unknown]" && !seen[$5]++ { print $5 }'
)

distinct_branches() {
	decode "$1" dump --branches | awk '$4 == "=>" && $3 != "0" && $5 != "0" && !seen[$1, $3, $5]++ { print $1, $3, $5 }'
}

# check-branches loses its place among thousands of gaps, so the judge is the whole recovery, which it passed above.
@test "without the journal, the sideband rings still date the kernel's code" {
	scenario wrecked
	recover flattened --cache cache
	in_kernel=$(kernel_branches "$RECOVERED")
	# The probe that stops the trace is older than the sideband rings, so only the journal knows its trampoline.
	probe=$(decode "$RECOVERED" dump --branches | awk '/ call oops_enter\+.* => ftrace_trampoline/ { print $5 }')
	distinct_branches "$RECOVERED" >"$BATS_TEST_TMPDIR/true"
	recover "$(edited_dump erase:LBKJRNL)" --cache cache
	[[ $output == *'the journal is missing from the dump'* ]]
	if grep -q 'Oops: .* NOPTI' dmesg; then
		# No PIP shows that a system call's TIP was not deferred, so a program's gap may reach into the kernel.
		assert_report "$RECOVERED" '.branches > 1000000' \
			'all(.gaps[] | select(.address | startswith("0xffff")); .cause == "unmapped" or (.object | startswith("/")))'
		[[ $(unknown_kernel_targets "$RECOVERED" | grep -vx "$probe") == ffffffffdead0000 ]]
	else
		assert_report "$RECOVERED" '.branches > 1000000' "all(.gaps[].address; (startswith(\"0xffff\") | not) or . == \"0x$probe\")"
		[[ $(kernel_branches "$RECOVERED") == "$in_kernel" ]]
	fi
	distinct_branches "$RECOVERED" | grep . >"$BATS_TEST_TMPDIR/found"
	run -1 grep -vxFf "$BATS_TEST_TMPDIR/true" "$BATS_TEST_TMPDIR/found"
	assert_show "$RECOVERED" "$BLAME"
}

@test "without BTF that is said, and the rings and the journal are found all the same" {
	scenario wrecked
	recover flattened --cache cache
	with=$(tar -xOf "$RECOVERED/snapshot.lbk" cpu1/trace cpu1/samples cpu1/switches | cksum)
	recover "$(edited_dump no-btf)" --cache cache
	[[ $output == *'the kernel has no BTF'* && $output != *'journal is missing'* ]]
	[[ $(tar -xOf "$RECOVERED/snapshot.lbk" cpu1/trace cpu1/samples cpu1/switches | cksum) == "$with" ]]
	assert_report "$RECOVERED" '.branches > 1000000'
	assert_nothing_wrong "$RECOVERED"
	assert_show "$RECOVERED" '.cpus[0].task.comm == "bash"' '.crash.message | startswith("BUG: ")'
}

@test "an ELF dump that is cut off says so" {
	scenario wrecked
	size=$(stat -c %s elf)
	for kept in 100 $((size / 3)) $((size * 9 / 10)) $((size - 100)); do
		head -c "$kept" elf >"$BATS_TEST_TMPDIR/cut"
		recover "$BATS_TEST_TMPDIR/cut" --cache cache
		[[ $output == *'the dump is cut off'* ]]
		assert_failed_or_recovered
	done
}

@test "marks of another release are named as such" {
	scenario wrecked
	recover "$(edited_dump replace:4c424b52494e470001000000:4c424b52494e470063)"
	((status == 1))
	[[ $output == *'marks of version 99, and this program reads version 1'* ]]
}

peak_kibibytes() {
	command time -f %M -o "$BATS_TEST_TMPDIR/peak" lookback recover "$1" -o /dev/null --cache cache >&2
	cat "$BATS_TEST_TMPDIR/peak"
}

@test "memory does not grow with the dump, even when all of it is searched" {
	scenario wrecked
	small=$(peak_kibibytes "$(edited_dump no-btf)")
	large=$(peak_kibibytes "$(edited_dump no-btf grow:4)")
	echo "# peak memory: $small KiB, and $large KiB with 4 GiB more" >&3
	((large < small + 8192))
}
