#!/usr/bin/env bats
# Sandboxed servers, then a panic, and its dump as Debian's kdump-tools writes it.
# shellcheck disable=SC2016 # jq's variables
load ../lib/server-verdicts
load ../lib/event-stop

@test "rotated snapshots and that of a panic are exact, through filters and modules" {
	assert_exact_server "$VM_KERNEL" "$VM_MITIGATION"
	[[ $(head -c 12 flattened) == makedumpfile ]]
}

@test "so they are on the newest kernel with ITS thunks" {
	assert_exact_server newest its
}

@test "show gives the panic, its CPU and time, and the way from the shell's write()" {
	scenario sysrq
	recover flattened --cache cache
	assert_show "$RECOVERED" '.trigger.kind == "kernel-crash"' \
		'.crash == {message: "Kernel panic - not syncing: sysrq triggered crash", cpu: 1, fault: null}' \
		'[.cpus[].task.comm] | IN(["old", "bash"], ["younger", "bash"])' \
		'$path[-2:] == ["sysrq_handle_crash", "panic"]' \
		'$path | map(select(test("^(echo_builtin|write|vfs_write|write_sysrq_trigger)$"))) ==
			["echo_builtin", "write", "vfs_write", "write_sysrq_trigger"]' \
		"$(stat -c %Y flattened) - (.trigger.time | sub(\"[.].*\"; \"Z\") | fromdate) | . > -5 and . < 600"
	assert_stopped_soon "$RECOVERED" sysrq_handle_crash panic
	tar -xOf "$RECOVERED/snapshot.lbk" manifest.json | jq -e 'all(.cpus[].streams | .samples, .switches;
		.until != "0" and ([.before, .from != "0"] | IN(["start", true], ["reload", true], ["lapped", false])))'
	decode "$RECOVERED" show >"$BATS_TEST_TMPDIR/shown"
	cd "$BATS_TEST_TMPDIR"
	[[ $(sed -n 1p shown) == *'  kernel crash on cpu1  intel_pt' ]]
	[[ $(sed -n 2p shown) == 'Kernel panic - not syncing: sysrq triggered crash' ]]
	sed -n '/^how cpu1 got there, in bash/,/^$/p' shown | grep -A 1 ' sysrq_handle_crash$' | grep ' panic$'
}

# assert_chosen COMM FILTER...: the filter chooses that task of the recovered file, and no other.
assert_chosen() {
	decode "$RECOVERED" timeline --json "${@:2}" | jq -e --arg comm "$1" '[.tasks[].task.comm] == [$comm]'
}

@test "two containers of one program are told apart after the panic, and the last move is known" {
	local server comm id
	scenario sysrq
	recover flattened --cache cache
	for server in old:a younger:b; do
		comm=${server%:*} id=$(printf '%64s' '' | tr ' ' "${server#*:}")
		assert_chosen "$comm" --cgroup "/system.slice/docker-$id.scope"
		assert_chosen "$comm" --unit "docker-$id.scope"
		assert_chosen "$comm" --container "${id:0:12}"
	done
	assert_chosen bash --cgroup /last
	decode "$RECOVERED" dump --branches --cgroup /last | grep -c ' => sysrq_handle_crash+0x0$'
}

@test "without the code cache, programs are named gaps and the kernel decodes" {
	scenario sysrq
	recover flattened --cache "$BATS_TEST_TMPDIR"
	[[ $output == *'/libc.so.6 is missing: it was not in the code cache after the crash'* ]]
	assert_report "$RECOVERED" '.gaps | length > 0 and all(.cause == "no-code")'
	assert_show "$RECOVERED" '$path[-2:] == ["sysrq_handle_crash", "panic"]'
}

@test "a dump that is cut off says so, and what survives has nothing wrong" {
	scenario sysrq
	size=$(stat -c %s flattened)
	for kept in 5000 $((size / 2)) $((size * 9 / 10)) $((size - 16)); do
		head -c "$kept" flattened >"$BATS_TEST_TMPDIR/cut"
		recover "$BATS_TEST_TMPDIR/cut" --cache cache
		[[ $output == *'the dump is cut off'* ]]
		assert_failed_or_recovered
		((status == 0)) || continue
		decode "$RECOVERED" check --json | jq -e '.branches == 0' || assert_nothing_wrong "$RECOVERED"
	done
	((status == 0))
	assert_full_rings "$RECOVERED" '.warnings == ["the dump is cut off"]'
}

@test "the sweep stores each new dump once, and only reads it" {
	scenario sysrq
	prepare_daemon
	dumps=$BATS_TEST_TMPDIR/crash
	mkdir -p "$dumps"/{1,2,3}
	cp flattened "$dumps/1/dump.1"
	echo 'not a dump' >"$dumps/2/vmcore"
	install -m 666 flattened "$dumps/3/dump.3"
	before=$(find "$dumps" -type f -printf '%p %s %T@ %C@\n')

	TMPDIR=$BATS_TEST_TMPDIR run -0 lookbackd "${DAEMON_ARGS[@]}" --recover "$dumps" \
		--set "ExecOnSnapshot=/bin/cp -t $BATS_TEST_TMPDIR"
	cmp "$BATS_TEST_TMPDIR"/*.lbk "$STORE"/*.lbk
	[[ $output == *'1/dump.1: saved '* && $output == *'2/vmcore: not a crash dump'* && $output != *dump.3* ]]
	run -0 lookbackd "${DAEMON_ARGS[@]}" --recover "$dumps"
	[[ -z $output && $(find "$dumps" -type f -printf '%p %s %T@ %C@\n') == "$before" ]]
	[[ $(ls "$STORE") =~ ^[^[:space:]]*-000001-kernel-crash.lbk$ ]]
	lookback show "$STORE"/*.lbk | grep -q 'sysrq triggered crash'
}

@test "with --size, the newest part of each ring is exact, and the file says that it is a part" {
	scenario sysrq
	recover flattened --cache cache --size 256K
	assert_report "$RECOVERED" '.gaps == []' 'all(.cpus[]; .trace_bytes | . > 250000 and . <= 262144)' \
		'.warnings == ["no more than the newest 256 KiB of each ring was recovered"]'
	judge_branches "$RECOVERED"
}

@test "a rescued snapshot that is only a part gives way to a whole dump, and not to a damaged one" {
	scenario sysrq
	prepare_daemon
	dump=$PWD/flattened
	cd "$BATS_TEST_TMPDIR"
	export TMPDIR=$PWD
	mkdir whole damaged
	cp "$dump" whole/dump.1
	head -c -16 "$dump" >damaged/dump.1
	lookbackd --rescue "$dump" --spool spool
	spooled=$(echo spool/*.lbk)
	lookback recover "$dump" --size 256K -o part

	for case in whole:whole/dump.1 "damaged:$spooled"; do
		rm -rf "$STORE" spool
		install -D -m 600 part "$spooled"
		run -0 lookbackd "${DAEMON_ARGS[@]}" --recover "${case%%:*}" --spool spool
		[[ $output == *"${case#*:}: saved "* && ${#lines[@]} == 1 && ! -e spool ]]
	done
	cmp part "$STORE"/*.lbk
}
