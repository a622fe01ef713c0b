#!/usr/bin/env bats
# The way from the crash kernel to the store, with stand-ins for kdump-tools and for the reader of dumps.
# tests/long/kdump.bats has the real ones.
# shellcheck disable=SC2016 # the stand-ins' own variables
load ../lib/common

# stand_in PATH LINE...
stand_in() {
	printf '%s\n' '#!/bin/sh' "${@:2}" >"$1"
	chmod +x "$1"
}

# The reader logs its call, and runs these lines before it writes a snapshot.
reader_does() {
	stand_in bin/lookback 'echo "$*" >>calls' "$@" "cat '$SNAPSHOT'"
}

# make_dump PATH CRASH_TIME [BYTES_BEFORE]
make_dump() {
	mkdir -p "$(dirname "$1")"
	{ head -c "${3:-100}" /dev/zero && printf 'OSRELEASE=6.12\nPAGESIZE=4096\nCRASHTIME=%s\n\0' "$2"; } >"$1"
}

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	prepare_daemon
	SNAPSHOT=$SOURCE_ROOT/tests/data/format-2.lbk
	mkdir bin crash
	# It runs the reader that is beside it.
	cp "$BUILD/lookbackd" bin
	reader_does
	make_dump vmcore 1000
}

rescue() {
	bin/lookbackd --rescue "${1:-vmcore}" --spool spool
}

sweep() {
	bin/lookbackd "${DAEMON_ARGS[@]}" --set 'ExecOnSnapshot=/bin/echo handed' --recover crash --spool spool "$@"
}

assert_stored() {
	(($(find "$STORE" -name '*-kernel-crash.lbk' | wc -l) == $1))
}

@test "a rescued crash is stored and handed on once, and its dumps are not read" {
	make_dump crash/1/dump.1 1000 131050
	gzip <vmcore >crash/1/dump.1.gz
	rescue
	rescue
	run -0 sweep
	[[ ${lines[0]} == *'spool/'*': saved '* && ${lines[1]} == "handed $STORE/"* && ${#lines[@]} == 2 ]]
	cmp "$SNAPSHOT" "$STORE"/*.lbk
	[[ ! -e spool ]]

	make_dump crash/fetched/vmcore 1000 5000
	run -0 sweep
	[[ -z $output && $(wc -l <calls) == 1 ]]
	assert_stored 1
}

@test "the dump of another crash is read, as is one whose rescued snapshot is damaged" {
	make_dump crash/1/dump.1 1000
	make_dump crash/2/dump.2 2000 200
	rescue
	echo rubbish >"$(echo spool/*.lbk)"
	run -0 sweep
	[[ $output == *'stays where it is'*'dump.1: saved'*'dump.2: saved'* ]]
	assert_stored 2
}

@test "a snapshot that the store cannot take stays in the spool, and its dump waits" {
	make_dump crash/1/dump.1 1000
	rescue
	run -1 bash -c 'trap "" XFSZ; ulimit -f 1; "$@"' - bin/lookbackd "${DAEMON_ARGS[@]}" --recover crash --spool spool
	[[ $output == *'File too large'* ]]
	run -0 sweep
	[[ $(wc -l <calls) == 1 ]]
	assert_stored 1
}

@test "crashes whose dumps went elsewhere are stored in their order" {
	rmdir crash
	make_dump later 2000
	rescue
	first=$(echo spool/*.lbk)
	rescue later
	for age in '1 hour ago' '1 hour'; do
		cp -a spool kept
		touch -d "$age" "$first"
		run -0 sweep
		[[ $age == *ago ]] && line=0 || line=2
		[[ ${lines[line]} == *"$first: saved "* ]]
		assert_stored 2
		rm -r "$STORE"
		mv kept spool
	done
}

@test "a rescue that runs short or is killed tries again with less of each ring, and leaves nothing partial" {
	reader_does 'case "$*" in *--size=1048576*) ;; *--size*) echo part; kill -KILL $$ ;; *) echo part; exit 75 ;; esac'
	run -0 rescue
	[[ $output == *'newest 4 MiB'*'newest 1 MiB'*'for the next boot' ]]
	cmp "$SNAPSHOT" spool/*

	rm -r spool
	reader_does 'echo part; exit 75'
	run -1 rescue
	[[ $output == *'too little memory or room here; the next boot will try the saved dump' && -z $(ls -A spool) ]]
	reader_does 'exit 1'
	run -0 rescue
	[[ -z $(ls -A spool) ]]
}

@test "rescue refuses what is not kdump's, and wrong usage" {
	run -1 rescue absent
	[[ $output == *'absent: No such file'* ]]
	run -1 rescue bin/lookback
	[[ $output == *'no VMCOREINFO'* && ! -e spool ]]
	run -2 lookbackd --rescue vmcore
	run -2 lookbackd --rescue vmcore --spool spool --set Store=store
	run -2 lookbackd --spool spool
}

# init_script NAME: runs one that can reach no program but the stand-ins.
init_script() {
	stand_in "$1" "PATH=$PWD/stand-ins" 'set -e' ". '$SOURCE_ROOT/systemd/90-lookback.sh'" 'echo saved' 'reboot -f'
	run -0 --separate-stderr "./$1"
}

@test "the hook runs between the dump and the reboot, which comes even if the unit fails or hangs" {
	mkdir stand-ins
	stand_in stand-ins/reboot 'echo "reboot $*"'
	stand_in stand-ins/timeout 'signal=$1; shift 2' "exec $(command -v timeout) \"\$signal\" \"\$LIMIT\" \"\$@\""
	for case in '30 exit 0' '30 exit 1' "0.5 trap '' TERM; exec $(command -v sleep) 1000"; do
		stand_in stand-ins/systemctl 'echo "$2 $3"' "${case#* }"
		LIMIT=${case%% *} init_script kdump-tools
		[[ $output == $'saved\nstart lookback-rescue.service\nreboot -f' ]]
	done
	init_script another-service
	[[ $output == $'saved\nreboot -f' ]]
	rm stand-ins/timeout
	init_script kdump-tools
	[[ $output == $'saved\nreboot -f' ]]
}

# doctor_says RESULT PATTERN: on an old kernel, with the folders under root/ in the place of the machine's.
doctor_says() {
	unshare --mount sh -ec 'for folder in /sys/kernel /etc/init.d /etc/default /lib/lsb /run; do
		mount --bind "root$folder" "$folder"; done; exec "$@"' - \
		setarch "$(uname -m)" --uname-2.6 lookback --socket "$SOCKET" doctor --json >checks || true
	jq '.checks[] | select(.name == "crash")' checks | tee check
	jq -e --arg result "$1" --arg pattern "$2" '.result == $result and (.detail | test($pattern))' check
}

@test "doctor knows both ways to a snapshot, and what blocks each" {
	require_recording
	unshare --mount true || cannot_run "no mount namespace can be made"
	[[ $(stat -f -c %T .) != tmpfs ]] || skip "a cache in this folder would not outlast a crash"
	start_daemon --set Source=sampling
	mkdir -p root/{sys/kernel/btf,etc/{init.d,default},lib/lsb/init-functions.d,run/systemd/system}
	touch root/sys/kernel/btf/vmlinux root/run/systemd/system/lookback-{recover,rescue}.service \
		root/lib/lsb/init-functions.d/90-lookback
	echo 1 >root/sys/kernel/kexec_crash_loaded
	echo $((192 << 20)) >root/sys/kernel/kexec_crash_size
	printf '. /lib/lsb/init-functions\n\t\treboot -f ;\n' >root/etc/init.d/kdump-tools
	printf 'KDUMP_COREDIR="/var/crash"\n#SSH="me@there"\nNFS=""\n' >root/etc/default/kdump-tools
	doctor_says ok 'made in the crash kernel'

	echo $((128 << 20)) >root/sys/kernel/kexec_crash_size
	doctor_says ok 'made from the dump at the next boot'
	echo 'SSH=me@there' >>root/etc/default/kdump-tools
	doctor_says limited '128 MiB may have too little memory.*does not go to /var/crash'
	ln -sf /dev/null root/run/systemd/system/lookback-rescue.service
	doctor_says limited 'cannot start lookback-rescue.service'
}
