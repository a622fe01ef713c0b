#!/usr/bin/env bats
# What the default samples of real programs say: their system calls, their missing callers, and whose they are.
# shellcheck disable=SC2016 # jq's and the inner shells' variables

load ../lib/common

# record FILE COMMAND...
record() {
	SHARED_CACHE=$BATS_FILE_TMPDIR/cache prepare_daemon
	lookbackd "${DAEMON_ARGS[@]}" --set Source=sampling --set SampleFrequency=999 --set MemoryMax=128M -- "${@:2}" 3>&-
	mv "$STORE"/*.lbk "$1"
}

setup() {
	require_recording
	cd "$BATS_TEST_TMPDIR" || return
}

@test "every sample in a system call is in one row, and dd's are read and write" {
	local in_syscalls
	record dd.lbk dd if=/dev/zero of=/dev/null bs=4k count=300000
	in_syscalls=$(lookback dump --samples --json dd.lbk |
		jq -s 'map(select(any(.stack[].symbol // ""; test("^entry_SYS|^el0_svc")))) | length')
	lookback calls --syscalls --json dd.lbk | jq -e --argjson all "$in_syscalls" '.syscalls |
		(map(.samples) | add) == $all and (INDEX(.syscall) | [.read.samples, .write.samples] | min > 0 and add > 0.8 * $all)'
	lookback calls --syscalls --json dd.lbk read | jq -e 'any(.callees[]; .function == "ksys_read")'
}

@test "a wait is found by its system call" {
	record cat.lbk bash -c 'exec 4> >(exec cat); until grep -q pipe_read "/proc/$!/wchan"; do :; done; exec 4>&-; wait $!'
	lookback calls --syscalls --json cat.lbk read --comm cat |
		jq -e 'all(.waits[]; .syscall == "read") and any(.waits[].stack[].symbol // ""; endswith("pipe_read"))'
}

@test "a stack without frame pointers never looks whole" {
	record bare.lbk no-frames 0.2
	lookback export bare.lbk --format folded -o - >stacks
	grep -q 'recurse' stacks
	run -1 grep -E '^no-frames;(recurse|compare|serve|format_number|sort_numbers)|main;(recurse|compare)' stacks
	lookback dump --samples --json bare.lbk |
		jq -se 'map(select(.stack[0].symbol == "compare")) | length > 0 and all(.stack[0].caller_missing)'
}

@test "a skipped caller is marked where it is missing, and nowhere else, in every view" {
	[[ $(uname -m) == x86_64 ]] || skip "the link register names that caller"
	printf '%s\n' '#define KEEP __attribute__((noipa))' \
		'KEEP __attribute__((optimize("omit-frame-pointer"))) void leaf(void) { for (int i = 0; i < 2e8; i++) asm(""); }' \
		'KEEP void hidden(void) { leaf(); }' 'KEEP void outer(void) { hidden(); }' 'int main(void) { outer(); }' >skips.c
	cc -O1 -fno-omit-frame-pointer -o skips skips.c
	record skips.lbk ./skips
	lookback trim skips.lbk -o trimmed.lbk
	for file in skips.lbk trimmed.lbk; do
		lookback export $file --format folded -o - | grep -F ';main;outer;[skipped];leaf '
		lookback show $file | grep -F 'main > outer > [skipped] > leaf'
		lookback show --json $file | jq -e '.hot_stacks[0].stack[:3] | map([.symbol, .caller_missing]) ==
			[["leaf", true], ["outer", false], ["main", false]]'
	done
	lookback dump --samples skips.lbk | grep -qxF $'\t[skipped]'
	lookback calls --json skips.lbk leaf | jq -e '.callers | map(.function) == ["[skipped]"]'
	lookback tree --json skips.lbk | jq -se 'any(.function == "[skipped]")'
	lookback export skips.lbk --format svg -o - | grep -qF '[skipped]'
	lookback export skips.lbk --format perfetto -o - | grep -aqF 'outer > [skipped] > leaf'
	lookback export skips.lbk --format perf -o perf
	command -v perf >/dev/null || cannot_run "perf is not installed"
	perf script -i perf --symfs perf/symfs -F ip,sym | awk 'NF { printf "%s ", $2 }' | grep -qF 'leaf [unknown] outer main '
}

@test "identical programs keep their own names in an export for perf" {
	cp "$(command -v hot-loop)" first
	cp first second
	record twins.lbk sh -c './first 0.05 && ./second 0.05'
	lookback export twins.lbk --format perf -o perf
	lookback dump --samples --json twins.lbk | jq -se 'map(select(.stack[0].symbol == "hot_function") |
		[.task.comm, (.stack[0].object | sub(".*/"; ""))]) | unique == [["first", "first"], ["second", "second"]]'
	command -v perf >/dev/null || cannot_run "perf is not installed"
	perf script -i perf --symfs perf/symfs -G -F comm,ip,sym,dso | awk '$3 == "hot_function" { print $1, $4 }' |
		sed 's|(.*/||; s|)||' | sort -u >names
	[[ $(<names) == $'first first\nsecond second' ]]
}
