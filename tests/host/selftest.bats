#!/usr/bin/env bats
# `lookback selftest` on this machine. tests/vm/selftest.bats has it on Intel PT.

load ../lib/common
load ../lib/selftest

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	export TMPDIR=$PWD/tmp
	mkdir tmp
	prepare_daemon
}

# sabotage KEY=VALUE: the private copy of lookback gets a recorder with this setting, whatever it asks for.
sabotage() {
	make_private_copy
	cat >"$PRIVATE_COPY/lookbackd" <<-SCRIPT
		#!/bin/bash
		exec "$BUILD/lookbackd" "\${@:1:\$#-3}" --set $1 "\${@: -3}"
	SCRIPT
	chmod +x "$PRIVATE_COPY/lookbackd"
}

has_recorder() {
	compgen -G 'tmp/*/socket' >/dev/null
}

has_left_nothing() {
	[[ -z $(ls -A tmp) ]]
}

@test "it passes beside a daemon, reports on the machine, and leaves nothing behind" {
	require_recording
	start_daemon --set MaxFiles=1
	kept=$(lb snapshot)
	lb status --json >before
	lb selftest --json >report
	assert_facts report '.result == "passed" and .problems == [] and .file == null' \
		".source == $(jq .source before) and .why == $(jq .why before) and .sampler == $(jq .sampler before)" \
		".kernel == \"$(uname -rm)\" and (.cpu | test(\"stepping|CPU part\"))" \
		".mitigations | length == $(grep -Lx 'Not affected' /sys/devices/system/cpu/vulnerabilities/* | wc -l)" \
		'.samples | .wrong == 0 and .expected >= 48 and .right >= 16' '.waits | .right == .expected and .right > 0' \
		".window | .ring_size == $(jq .ring_size before) and .duration > 0" '.freeze_delay > 0' \
		'.source != "sampling" or (.branches == null and .window.duration > 30e9 and .slowdown.noise >= 0)'
	[[ $(ls "$STORE"/*.lbk) == "$kept" ]]
	[[ $(lb status --json | jq -c '[.pid, .snapshots, .crash_loses]') == "$(jq -c '[.pid, .snapshots, .crash_loses]' before)" ]]
	has_left_nothing
}

@test "a stripped program passes on a single CPU, and says so in words" {
	require_recording
	make_private_copy
	strip "$PRIVATE_COPY/lookback"
	ln -s "$BUILD/lookbackd" "$PRIVATE_COPY"
	run -0 taskset -c 0 "$PRIVATE_COPY/lookback" selftest --socket "$SOCKET"
	for label in source cpu kernel mitigations samples waits window 'freeze delay' slowdown; do
		grep -q "^$label \+[^ ]" <<<"$output"
	done
	[[ ${lines[-1]} == passed ]]
}

@test "a mismatch exits 1, and leaves a file with none of the user's data" {
	require_recording
	sabotage WaitStacks=no
	start_neighbour
	run -1 --separate-stderr with_secrets "$PRIVATE_COPY/lookback" selftest --socket "$SOCKET"
	file=$(echo "$TMPDIR"/*)
	[[ ${lines[-2]} == "failed: 0 of the "[1-3]" waits have the right stack" && ${lines[-1]} == "Please send us $file. "* ]]
	[[ $(stat -c %a "$file") == 600 ]]
	assert_fit_to_send "$file"
	tar -xOf "$file" selftest.json | jq -e '.result == "failed" and .waits.right == 0'
	lookback dump "$file" --samples | grep -q selftest_second
}

@test "samples that are missing are a mismatch" {
	require_recording
	sabotage "CPUs=1"
	(($(nproc) > 1)) || skip "it needs two CPUs"
	run -1 --separate-stderr taskset -c 0,1 "$PRIVATE_COPY/lookback" selftest --json --socket "$SOCKET"
	jq -e '.result == "failed" and .samples.right == 0 and any(.problems[]; test("^loop 2 has too few samples"))' <<<"$output"
}

@test "a recorder that cannot start is an error with its cause, and no mismatch" {
	require_recording
	sabotage MemoryMax=1K
	run -1 "$PRIVATE_COPY/lookback" selftest --socket "$SOCKET"
	[[ $output == "lookback: the recorder failed: "*MemoryMax* ]]
	has_left_nothing
	run -1 env TMPDIR="$PWD/absent" lookback selftest --socket "$SOCKET"
	[[ $output == *"absent: No such file or directory; set TMPDIR" ]]
}

@test "a user who may not record is told the cause and the remedy" {
	require_recording
	(($(</proc/sys/kernel/perf_event_paranoid) > 0)) || skip "everybody may record here"
	cp "$BUILD/lookback" .
	chmod go+x .
	run -1 setpriv --reuid nobody --regid nogroup --clear-groups ./lookback selftest --socket "$SOCKET"
	[[ $output == "lookback: cannot record: "*"perf_event_paranoid is "*"run it as root"* ]]
	run -1 setpriv --bounding-set -perfmon,-sys_admin lookback selftest --socket "$SOCKET"
	[[ $output == "lookback: cannot record: "*"perf_event_paranoid is "*CAP_SYS_ADMIN* ]]
}

@test "when it is ended, so are its recorder and its folders" {
	require_recording
	lookback selftest --socket "$SOCKET" 3>&- &
	wait_until has_recorder
	recorder=$(<"/proc/$!/task/$!/children")
	kill $!
	wait $! || (($? == 143))
	wait_until has_left_nothing
	wait_until bash -c "! grep -qs '^State:.[^Z]' /proc/${recorder% }/status"
}

@test "on arm64, the workload takes the path that is expected of it" {
	hash aarch64-linux-gnu-gcc qemu-aarch64 || cannot_run "no arm64 compiler or qemu-user"
	aarch64-linux-gnu-gcc -static -no-pie -D_GNU_SOURCE -I "$SOURCE_ROOT" -idirafter /usr/include -o arm-path \
		"$SOURCE_ROOT"/{tests/data/arm-path.c,client/selftest/{known-path.c,workload.c,workload-code.S},common/base/{util,error}.c}
	QEMU_SINGLESTEP=1 QEMU_ONE_INSN_PER_TB=1 qemu-aarch64 -d exec,nochain -D log arm-path take
	# The log does not show page faults.
	run -0 qemu-aarch64 arm-path compare < <(grep ^Trace log | cut -d/ -f2)
	[[ $output == "0 wrong, 8 missing" ]]
}
