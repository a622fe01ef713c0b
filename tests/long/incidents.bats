#!/usr/bin/env bats
# Each incident, under systemd and the shipped unit, is found from the text of `lookback show` alone.

load ../lib/vm

# Leaves each file's text in the current folder.
setup() {
	local file shown=$BATS_FILE_TMPDIR/shown
	scenario incidents
	RESULTS=$PWD
	if mkdir "$shown" 2>/dev/null; then
		for file in *.lbk; do
			lookback show "$file" >"$shown/$file.txt"
		done
	fi
	cd "$shown" || return
}

# assert_lines FILE PATTERN...
assert_lines() {
	local pattern
	for pattern in "${@:2}"; do
		grep -qE -- "$pattern" "$1" || { echo "no line matches $pattern" && cat "$1" && return 1; }
	done
}

# assert_one PATTERN...: exactly one file has a line that matches the first, and it has lines that match the rest.
assert_one() {
	local files
	mapfile -t files < <(grep -lE -- "$1" ./*.txt)
	((${#files[@]} == 1)) || { echo "${#files[@]} files match $1:" && head -qn 1 ./*.txt && return 1; }
	assert_lines "${files[0]}" "${@:2}"
}

# victim NAME [OTHER_PATTERN...]: of the program NAME, which ran as NAME.service.
victim() {
	assert_one "^victim: $1/[0-9]+ (of process [0-9]+ )?in $1\\.service\$" "${@:2}"
}

@test "every trigger is armed, and misses nothing" {
	jq -e '.triggers | length == 12 and all(.state == "armed" and .why == null)' "$RESULTS/status.json"
}

@test "an OOM kill at a cgroup's limit" {
	victim glutton 'glutton/[0-9]+ was killed for lack of memory' '^  got SIGKILL from the kernel$' '^  eat_memory\+' \
		'Memory cgroup out of memory: Killed process'
}

@test "an OOM kill by the machine's killer" {
	victim hoarder 'hoarder/[0-9]+ was killed for lack of memory' '^  got SIGKILL from the kernel$' \
		'^  Out of memory: Killed process' '^oom-kill fired in kworker'
}

@test "a service's exit status, after systemd has executed itself anew" {
	victim quitter 'quitter\.service failed: ' '^  exited with status 3$' '^  cannot_go_on\+'
}

@test "a service's timeout" {
	victim latecomer 'latecomer\.service failed: .* timed out' '^  got SIGTERM from systemd/1 ' '^  take_lock\+'
}

@test "a service's watchdog" {
	victim stuck 'the result watchdog$' '^  got SIGABRT from systemd/1 ' '^  take_lock\+'
}

@test "a service that another kills, as systemd-oomd does" {
	victim reaped '^  got SIGKILL from reaper/[0-9]+ in reaper\.service$'
}

@test "a service that crashes" {
	victim crasher 'died of SIGSEGV' '^  faulting_store\+'
}

@test "a Go service's panic" {
	assert_one '^victim: go-server/.* in go-server\.service$' 'caught SIGSEGV at address 0x0, and exited with status 2' \
		'^  main\.culprit\+'
}

@test "a fault that is handled, and followed by an abort" {
	assert_one '^victim: runtime/' 'caught SIGSEGV at address 0x10, and died of SIGABRT' '^  faulting_store\+'
}

@test "a crash while another tool's BPF program is on the tracepoint" {
	assert_one '^victim: hidden/' 'died of SIGSEGV' '^  faulting_store\+'
}

@test "the crash of a recorded command, and of its child" {
	assert_one '^victim: command/' 'died of SIGSEGV' '^  faulting_store\+'
	assert_one '^victim: child/' 'died of SIGSEGV' '^  faulting_store\+'
}

@test "a hung task that the kernel no longer logs" {
	files=(./*-auto-hung-task.lbk.txt)
	assert_lines "${files[0]}" '^victim: sleeper/[0-9]+ in sleeper\.service$' 'sleeper/[0-9]+ is hung' \
		'^hung-task fired in sleeper/' '^  trouble_sleep\+'
	run -1 grep "^the kernel's log" "${files[0]}"
}

@test "an RCU stall" {
	files=(./*-auto-rcu-stall.lbk.txt)
	assert_lines "${files[0]}" '^victim: spinner/[0-9]+ in spinner\.service$' 'detected stall' 'trouble_spin'
}

@test "a slow call among more than a kretprobe follows by default" {
	assert_one '^slow fired in slow-caller/' 'trouble_sleep took '
}

@test "a function with symbol versions" {
	assert_one '^versioned fired in nproc/' 'called sched_getaffinity'
}

@test "the memory pressure of a service whose file is its user's" {
	assert_one 'memory pressure: some tasks of system\.slice/nibbler\.service stalled'
}

@test "a program's line in the kernel's log is no WARN, but a pattern of one's own sees it" {
	files=(./*-auto-warning.lbk.txt)
	((${#files[@]} == 1))
	head -n 1 "${files[0]}" | grep 'WARNING: .*trouble'
	assert_lines ./*-auto-own-pattern.lbk.txt '^  \(from a program\) WARNING: .*forged'
}
