#!/usr/bin/env bats
# The daemon on the emulated arm64 machine, and its files read here.
# shellcheck disable=SC2016 # $stack is jq's

load ../lib/vm
load ../lib/triggers

setup() {
	[[ $VM_MITIGATION == retpolines ]] || skip "the choice of mitigations is x86's"
}

# share SNAPSHOT COMM PATTERN: the percentage of that program's sampled time in the stacks that match.
share() {
	decode "$1" export --format folded -o - --comm "$2" |
		awk -v pattern="$3" '{ all += $NF } $0 ~ pattern { some += $NF } END { print int(some * 100 / all) }'
}

# The stack of sleepy-server's four sleeps, outermost first.
planted_sleep() {
	decode "$1" calls --waits --json --comm sleepy-server flush_log |
		jq -er '.waits[] | select(.count == 4 and .longest >= 20e6) | [.stack[].symbol] | reverse | join(" ")'
}

# The cause's functions, outermost first.
cause_of() {
	decode "$1" show --json | jq -r '[.trigger.cause.stack[].symbol] | reverse | join(" ")'
}

@test "the daemon samples cycles, with named stacks in programs and in the kernel" {
	scenario defaults
	grep -F 'recording 2 CPUs with sampling (cycles samples at 99 Hz)' daemon.log
	assert_report process-crash '.warnings == [] and .damage == []'
	(($(share process-crash hot-loop '^hot-loop;_start;.*;main;outer_caller;inner_caller;hot_function') > 70))
	(($(share process-crash dd ';read;el0t_64_sync;.*;__arm64_sys_read;.*;get_random_bytes_user') > 50))
	decode process-crash calls --syscalls --comm dd | grep '^read '
}

@test "a leaf function's caller is never skipped, and its register is no private data" {
	scenario defaults
	decode process-crash export --format folded -o - | grep ';hot_function' >"$BATS_TEST_TMPDIR/stacks"
	run -1 grep -v ';inner_caller;hot_function' "$BATS_TEST_TMPDIR/stacks"
	assert_shown process-crash/snapshot.lbk '.private_data == ["names", "code", "registers"]'
}

@test "a sleep has its whole stack, and no frame twice" {
	scenario defaults
	run -0 --separate-stderr planted_sleep process-crash
	[[ $output == *' main handle_request flush_log nanosleep clock_nanosleep el0t_64_sync '*' do_nanosleep schedule' ]]
}

@test "a crash fires its trigger, with its time, its stack and the store that faulted" {
	local time offset program=$CROSS_BUILD/tests/workloads/incident
	scenario defaults
	assert_shown process-crash/snapshot.lbk '.trigger.detail | test("^incident/[0-9]+ died of SIGSEGV at address 0x0$")' \
		'$stack[0] == "get_signal" and $stack[1] != "get_signal"'
	[[ $(cause_of process-crash) == '_start '*' main doomed_caller faulting_store el0t_64_sync '* ]]
	time=$(tar -xOf process-crash/snapshot.lbk manifest.json | jq -r .trigger.wall_time)
	(($(<before) < time && time < $(<after)))
	offset=$(decode process-crash show --json | jq '.trigger.cause.stack[] | select(.symbol == "faulting_store").offset')
	aarch64-linux-gnu-objdump --disassemble=faulting_store "$program" | sed '1,/<faulting_store>:/d' |
		sed -n "$((offset / 4 + 1))p" | grep -w str
}

@test "a trimmed file has the same stacks" {
	scenario defaults
	mkdir "$BATS_TEST_TMPDIR/trimmed"
	decode process-crash trim -o "$BATS_TEST_TMPDIR/trimmed/snapshot.lbk"
	assert_same <(decode process-crash dump --samples) <(decode "$BATS_TEST_TMPDIR/trimmed" dump --samples)
	assert_same <(planted_sleep process-crash) <(planted_sleep "$BATS_TEST_TMPDIR/trimmed")
	assert_same <(cause_of process-crash) <(cause_of "$BATS_TEST_TMPDIR/trimmed")
}

@test "Unwind=dwarf gets through signed return addresses to _start" {
	scenario dwarf
	aarch64-linux-gnu-objdump --disassemble=serve "$CROSS_BUILD/tests/workloads/no-frames" | grep -w paciasp
	(($(share stacks no-frames '^no-frames;_start;.*;main[; ]') >= 90))
	(($(share stacks no-frames ';main;serve;sort_numbers;.*qsort.*;compare ') > 0))
	[[ $(planted_sleep stacks) == '_start '*' main handle_request flush_log '*' do_nanosleep schedule' ]]
}

@test "a task that exits under Unwind=dwarf costs no older sample or wait" {
	scenario dwarf
	tar -xOf stacks/snapshot.lbk manifest.json | jq -e 'all(.cpus[].streams[]; .wrapped | not)'
}

# reads_the_same SNAPSHOT: with this machine's client, and with arm64's.
reads_the_same() (
	local command words
	# shellcheck source=../cross/sysroot.bash
	source "$SOURCE_ROOT/tests/cross/sysroot.bash"
	cd "$1" || return
	for command in show 'show --json' 'check --json' tree calls 'calls --waits' timeline 'dump --samples' \
		'export --format perfetto -o -'; do
		read -ra words <<<"$command"
		lookback "${words[@]}" snapshot.lbk >"$BATS_TEST_TMPDIR/here"
		qemu-aarch64 -L "$sysroot" "$CROSS_BUILD/lookback" "${words[@]}" snapshot.lbk >"$BATS_TEST_TMPDIR/there"
		cmp "$BATS_TEST_TMPDIR"/{here,there}
	done
)

@test "a file reads the same on arm64 and on x86-64" {
	scenario defaults
	decode process-crash tree | diff tree -
	reads_the_same process-crash
	scenario dwarf
	reads_the_same stacks
}

@test "on cycles, a task that is busy a tenth of the time is reported as about a tenth" {
	local code busy
	scenario tenth
	for code in both user; do
		[[ $(tar -xOf $code/snapshot.lbk manifest.json | jq -r .recorder.sampler) == cycles ]]
		busy=$(decode $code calls --json --comm part-time burst | jq '.estimate / 1e6 | round')
		echo "# Trace=$code: busy for $busy ms of 5 s" >&3
		((busy > 425 && busy < 575))
	done
}

@test "function triggers fire in the kernel and in a program" {
	scenario probes
	[[ $(cause_of call) == *' syncfs el0t_64_sync '*' __arm64_sys_syncfs' ]]
	[[ $(cause_of user-call) == *' late_thread watched_function' ]]
	assert_shown slow/snapshot.lbk '.trigger.detail | startswith("__arm64_sys_clock_nanosleep took ")' \
		'.trigger.cause | .task.comm == "incident" and .since <= -700e6'
}

# is_timed_unharmed SCENARIO COUNT: the program prints what it does unwatched, and each function fires once.
is_timed_unharmed() {
	scenario "$1"
	[[ -s expected ]]
	diff expected printed
	jq -e --argjson count "$2" '[.triggers[] | select(.state != "off")] |
		length == $count and all(.state == "armed" and .fired == 1 and .suppressed == 0)' status.json
}

@test "a stripped C++ program that throws, jumps, swaps and grows its stack is timed unharmed" {
	is_timed_unharmed timing_cxx 11
}

@test "a Go program that panics, recovers and moves its stack is timed unharmed" {
	is_timed_unharmed timing_go 3
}

@test "a loop to the entry, a conditional tail call and a return from a cold part are timed" {
	is_timed_unharmed timing_odd 3
}

@test "selftest passes on cycles, and doctor gives no advice about Intel" {
	scenario selftest
	jq -e '.result == "passed" and .source == "sampling" and .sampler == "cycles"' report.json
	grep -E '^limited +coresight ' doctor
	run -1 grep Intel doctor
}

@test "the unit tests that need a kernel pass" {
	scenario unit
	# Newer kernels let nobody write to the vDSO.
	run -1 grep -P '^not ok (?!.* SKIP a_vdso_that_was_written_to)' ./*.tap
	[[ $(grep -lx '# ok - tests' ./*.tap | wc -l) == 4 ]]
}

@test "each of arm64's call rules names a function of this kernel" {
	local patterns pattern
	scenario defaults
	mapfile -t patterns < <(sed -n '/\/\* arm64 \*\//,/No role/ s/^\s*{"\([^"]*\)".*/\1/p' \
		"$SOURCE_ROOT/lib/symbols/roles.c" | sed 's/\*/.*/g')
	((${#patterns[@]} > 20))
	for pattern in "${patterns[@]}"; do
		# Linux 6.1 has one function for all debug exceptions, and later ones have one for each.
		[[ ! $pattern =~ _(dbg|br\[ek\]|softstp|watchpt) ]] || pattern="($pattern|el0_dbg|el0_brk64)"
		grep -Eq " $pattern\$" kallsyms || { echo "no function is called $pattern" && false; }
	done
}
