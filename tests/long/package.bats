#!/usr/bin/env bats
# From a clone to the tarball and the Debian packages, all outside the checkout; then the packages under systemd.
# Only what is committed is built. With PACKAGE_DEBS, a folder of ready packages, nothing is.
load ../lib/vm

setup_file() {
	export WORK=$BATS_FILE_TMPDIR
	export DEBS=${PACKAGE_DEBS:-$WORK/debs}
}

# elsewhere FOLDER COMMAND...: with nothing of this checkout's build, or of bats.
elsewhere() {
	env -i -C "$1" HOME="$HOME" CI="${CI-}" PATH=/usr/sbin:/usr/bin:/sbin:/bin "${@:2}" 3>&-
}

require_builds() {
	[[ -z ${PACKAGE_DEBS-} ]] || skip "PACKAGE_DEBS names ready packages"
	git -C "$SOURCE_ROOT" rev-parse HEAD >/dev/null || cannot_run "not a git checkout"
}

# unpack FOLDER
unpack() {
	mkdir -p "$1"
	tar -xf "$WORK"/clone/build/lookback-*.tar.xz --strip-components=1 -C "$1"
}

# Without optimisation, which would double the time.
run_demo() {
	require_recording
	run -0 elsewhere "$1" CFLAGS=-O0 ./bootstrap demo
	[[ $output == *'main > outer_caller > inner_caller > hot_function'* && ${lines[-1]} == ok* ]]
}

@test "a clone builds and runs" {
	require_builds
	git clone -q "$SOURCE_ROOT" "$WORK/clone"
	run_demo "$WORK/clone"
}

@test "distcheck passes, and the tarball has every tracked file" {
	require_builds
	cd "$WORK/clone"
	elsewhere build make -j "$(nproc)" distcheck DISTCHECK_CONFIGURE_FLAGS=CFLAGS=-O0 \
		CHECK_SUITES="unit \$(top_srcdir)/tests/host/install.bats"
	diff /dev/null <(comm -23 <(git ls-files | sort) <(tar -tf build/lookback-*.tar.xz | cut -d / -f 2- | sort))
	run -0 git status --porcelain
	[[ -z $output ]]
	unpack "$BATS_TEST_TMPDIR/source"
	run -1 grep -rlP '^\x7fELF' "$BATS_TEST_TMPDIR/source"
}

@test "the tarball builds and runs" {
	require_builds
	unpack "$BATS_TEST_TMPDIR/source"
	run_demo "$BATS_TEST_TMPDIR/source"
}

@test "the tarball builds the packages" {
	require_builds
	unpack "$DEBS/source"
	elsewhere "$DEBS/source" DEB_BUILD_OPTIONS=nocheck dpkg-buildpackage --no-sign
	rm -rf "$DEBS/source"
}

@test "lintian finds no error" {
	files=("$DEBS"/*.changes)
	[[ -f ${files[0]} ]] || files=("$DEBS"/*.deb)
	lintian --fail-on error "${files[@]}"
}

# The rest judge package.guest.bash.

# assert_logged NAME: the journal has one entry for the snapshot NAME.
assert_logged() {
	jq -se --arg path "$(<"$1/path")" 'map(select(.LOOKBACK_SNAPSHOT == $path)) | length == 1 and
		all(.[]; (.MESSAGE_ID | test("^[0-9a-f]{32}$")) and (.LOOKBACK_TRIGGER | length > 0))' journal.json
}

# assert_status FILE FILTER...: prints each jq filter that is not true.
assert_status() {
	local filter result=0
	for filter in "${@:2}"; do
		jq -e "$filter" "$1" >/dev/null || { echo "$1: not true: $filter" && result=1; }
	done
	((result == 0)) || { cat "$1" && false; }
}

assert_healthy() {
	assert_status "$1" '.recording' '.source == "intel_pt"' '.trace == "both"' '.warnings == []' \
		'.crash_loses == []' '.code.journal.memory == "bpf"' '.code.modules == "tracepoints"' '.snapshots.failed == 0'
}

@test "installing starts the recorder and enables it, but not the gateway" {
	scenario install
	diff - units <<-EOF
		lookbackd.service enabled active
		lookbackd.socket enabled active
		lookback-gateway.service disabled inactive
	EOF
}

@test "it records Intel PT in its sandbox, under Debian's perf_event_paranoid" {
	scenario install
	[[ $(<paranoid) == 3 ]]
	grep -E '^Seccomp:\s+2$' process
	grep -E '^NoNewPrivs:\s+1$' process
	grep -x 'FF lookback-signal' threads
	assert_healthy status.json
}

@test "every trigger is armed" {
	scenario install
	assert_status status.json '.triggers | length > 0' 'all(.triggers[]; .state == "armed")'
}

@test "systemctl kill -s USR2 takes one snapshot, and harms no process of the unit" {
	scenario signal
	cmp processes-before processes-after
	assert_healthy status.json
	assert_status status.json '.snapshots.taken == 1'
	decode signal show --json | jq -e '.trigger.kind == "signal"'
}

@test "the snapshot has the code of the kernel, and of programs in /tmp and /home" {
	scenario signal
	assert_report signal '.warnings == []' '.branches > 100000' \
		'all(.gaps[]; .cause != "no-code" or (.detail | test("not permitted") | not))'
	for pair in from-tmp:hot_function from-home:hog_cpu; do
		decode signal calls --json --comm "${pair%:*}" |
			jq -e --arg name "${pair%:*}" --arg function "${pair#*:}" '.from == "trace" and
				any(.functions[]; .function == $function and (.object | endswith($name)))'
	done
	decode signal calls --json | jq -e 'any(.functions[]; .function == "do_syscall_64")'
}

@test "the journal's entry of a snapshot has its fields" {
	scenario signal
	assert_logged signal
}

@test "a reload applies the configuration in the same process" {
	scenario reload
	assert_healthy after.json
	assert_status after.json ".pid == $(jq .pid before.json)" '.sample_frequency == 49'
}

@test "it records again after a restart, and after SIGKILL" {
	scenario restart
	assert_healthy restarted.json
	assert_healthy revived.json
	[[ $(jq .pid before.json restarted.json revived.json | sort -u | wc -l) == 3 && $(<restarts) == 1 ]]
	assert_report revived '.branches > 100000'
}

@test "a client starts the stopped daemon through the socket" {
	scenario activation
	[[ $(<stopped) == inactive && $(<started) == active ]]
	assert_healthy status.json
}

@test "members of the group may use the socket and read snapshots, and others may not" {
	scenario access
	diff - modes <<-EOF
		660 root:lookback socket
		750 root:lookback directory
		640 root:lookback regular file
		700 root:lookback directory
	EOF
	diff - verdicts <<-EOF
		member socket yes
		member read yes
		member delete no
		member cache no
		stranger socket no
		stranger read no
		stranger delete no
		stranger cache no
	EOF
}

@test "the sandbox allows what triggers need and forbids the rest, and a drop-in opens the network" {
	scenario sandbox
	diff - closed <<-EOF
		kernel-log yes
		tracefs yes
		kprobes yes
		pressure yes
		cgroup-pressure yes
		nobody yes
		write-etc no
		write-home no
		write-shm no
		write-sysctl no
		write-sysfs no
		other-device no
		mount no
		network no
	EOF
	diff <(sed 's/^network no/network yes/' closed) opened
}

@test "the gateway serves a snapshot from its sandbox, without privileges" {
	scenario gateway
	grep -E '^Uid:\s+[1-9]' process
	grep -E '^CapEff:\s+0+$' process
	assert_report remote '.branches > 10000'
	decode remote show --json | jq -e '.trigger.detail | test("CN=alice")'
}

@test "the unit that recovers dumps can work in its sandbox" {
	scenario recover
	[[ $(<result) == success ]]
	grep -F '/var/crash/1/dump.1: not a crash dump' recover.log
	grep -F '/var/crash/1/dump.1 gave no snapshot' recover.log
	[[ $(wc -l <ledger) == 1 ]]
}

@test "purging leaves the snapshots, and no unit, process or other file" {
	scenario purge
	diff /dev/null left
}
