#!/usr/bin/env bats
# What commands write destroys no evidence, and gives a terminal no orders.

load ../lib/common
load ../lib/members

TRACED=$SOURCE_ROOT/tests/data/format-1.lbk
# ESC, DEL, CSI, a right-to-left override, and a byte that is not UTF-8.
HOSTILE=$'\e\x7f\xc2\x9b\xe2\x80\xae\x9b'

setup() {
	cd "$BATS_TEST_TMPDIR" || return
}

# spares FILE WORDS COMMAND...: with -o FILE it fails with those words, and the file stays.
spares() {
	local before
	before=$(cksum <"$1")
	run -1 "${@:3}" -o "$1"
	echo "$output"
	[[ $output == *"$2"* && $(cksum <"$1") == "$before" ]]
}

@test "no command writes over a snapshot, whatever its name and state" {
	local victim
	cp "$TRACED" whole.lbk
	cp "$TRACED" renamed
	head -c 5000 "$TRACED" >cut-off
	echo garbage >wrecked.lbk
	ln -s renamed link
	tar -xOf "$TRACED" --wildcards '*/trace' >trace
	for victim in whole.lbk renamed cut-off wrecked.lbk link; do
		spares "$victim" "$victim is a snapshot" lookback export "$TRACED" --format svg
		spares "$victim" "$victim is a snapshot" lookback export "$TRACED" --format perf
		spares "$victim" "$victim is a snapshot" lookback trim "$TRACED"
		spares "$victim" "$victim is a snapshot" lookback import --pt trace --cpu-model 6/85/7
		spares "$victim" "$victim is a snapshot" lookback recover trace
	done
}

@test "nor over a perf.data file, a dump, a program or its own input" {
	lookback export "$TRACED" --format perf -o folder
	cp folder/data perf.data
	echo 'KDUMP   and so on' >dump
	cp "$(command -v hot-loop)" program
	spares perf.data 'is a perf.data file' lookback trim "$TRACED"
	spares dump 'is a crash dump' lookback trim "$TRACED"
	spares program 'is a program' lookback export "$TRACED" --format folded
	echo notes >folder/notes
	spares folder/notes 'is in the folder being read' lookback export folder --format folded
	cp "$TRACED" own.lbk
	run -1 bash -c 'lookback export own.lbk --format folded -o - 1<>own.lbk'
	cmp own.lbk "$TRACED"
}

@test "an earlier export and an empty file are replaced" {
	lookback export "$TRACED" --format svg -o out
	lookback export "$TRACED" --format folded -o out
	lookback export "$TRACED" --format folded -o - | cmp - out
	touch empty.lbk
	lookback trim "$TRACED" -o empty.lbk
	lookback check empty.lbk
}

@test "snapshot and fetch replace no other snapshot, and may fetch the same one again" {
	require_recording
	start_daemon
	cp "$TRACED" old.lbk
	spares old.lbk "but old.lbk is a snapshot" lb snapshot
	local stored=("$STORE"/*.lbk) inode
	spares old.lbk "old.lbk is a snapshot" lb fetch "${stored[0]}"
	inode=$(stat -c %i "${stored[0]}")
	lb fetch "${stored[0]}" -o "$STORE"
	[[ $(stat -c %i "${stored[0]}") == "$inode" ]]
}

@test "what is not text is refused a terminal by any name" {
	local command
	for command in trim 'export --format perfetto'; do
		SHELL=/bin/sh run -1 script -qec "lookback $command '$TRACED' -o /dev/tty" /dev/null </dev/null
		[[ $output == *'/dev/tty is a terminal'* ]]
	done
}

@test "every command takes the name that list prints" {
	require_recording
	start_daemon
	local path name command
	path=$(lb snapshot)
	lb snapshot
	name=$(lb list | awk 'NR == 1 { print $NF }')
	lb show "$name" --json | jq -e --arg path "$path" '.file == $path'
	for command in check tree calls timeline 'dump --samples' 'export --format svg -o out.svg'; do
		# shellcheck disable=SC2086 # the words of a command
		lb $command "$name" >/dev/null
	done
	run -1 lb show "${name/request/absent}"
	[[ $output == *"no such file here: the daemon's store has none of that name" ]]
	cp "$TRACED" "$name"
	lb show "$name" --json | jq -e --arg name "$name" '.file == $name'
}

# Fails unless the file is UTF-8 without control characters, other than newlines and tabs.
assert_harmless() {
	iconv -f UTF-8 -t UTF-8 "$1" >/dev/null
	LC_ALL=C run -1 grep -anP '[\x00-\x08\x0b-\x1f\x7f]|\xc2[\x80-\x9f]|\xe2\x80[\xa8-\xae]' "$1"
}

# read_in_every_way FILE COMMAND...: those commands and the ones that any file takes, as text and as JSON.
read_in_every_way() {
	local command
	# shellcheck disable=SC2086 # the words of a command
	for command in show check tree calls timeline 'calls --syscalls' 'dump --samples' "${@:2}"; do
		lookback $command "$1"
		lookback $command "$1" --json
	done
	lookback export "$1" --format svg -o -
	lookback export "$1" --format folded -o -
	lookback trim "$1" -o - | tar --zstd -xO manifest.json
}

is_busy() {
	FILE=$(lb snapshot --reason "$HOSTILE") &&
		(($(lookback dump --samples "$FILE" --pid "$WORKLOAD_PID" | grep -c inner_caller) >= 3))
}

@test "control characters in names and reasons reach no output raw" {
	require_recording
	objcopy --redefine-sym "hot_function=hot$HOSTILE" "$(command -v hot-loop)" "$HOSTILE"
	start_daemon --set "Store=$PWD/store${HOSTILE%?}"
	start_workload "./$HOSTILE"
	wait_until is_busy
	{
		read_in_every_way "$FILE" 'calls --waits'
		lb status
		lb status --json
		lb list
		lb list --json
		lb snapshot --json
		lookbackd "--$HOSTILE" || lookback-gateway "--$HOSTILE" || lookback "$HOSTILE" || true
		cat "$DAEMON_LOG"
	} &>all
	assert_harmless all
	lookback timeline "$FILE" --json | jq -e 'any(.tasks[].task.comm; . == "\u001b\u007f\u009b\u202e\\x9b")'
}

@test "nor do those in a manifest, a journal or the symbols of a trace" {
	unpack "$TRACED"
	# shellcheck disable=SC2016 # for jq
	edit_manifest --arg text "${HOSTILE%?}" '.warnings = [$text] |
		(.writer, .host, .kernel_release, .architecture, .trigger[("kind", "reason", "detail", "name", "log")],
		.recorder[("source", "why", "scope", "filter", "sampler")]) = $text'
	LC_ALL=C sed -i "s/sample-p/${HOSTILE}/g; s/branch/b"$'\e\x7f\xc2\x9b\x9b/g' members/journal members/code/*
	pack >hostile.lbk
	read_in_every_way hostile.lbk 'dump --branches' 'dump --instructions' &>all
	grep -q -F 'b\x1b\x7f\xc2\x9b\x9b' all
	assert_harmless all
}
