#!/usr/bin/env bats
# Incidents at -O2, each solved from the output of two commands, and gdb on the same files.
load ../lib/vm
load ../lib/source

setup() {
	scenario incidents
	RESULTS=$PWD PROGRAMS=$VM_RESULTS/programs
	cd "$BATS_TEST_TMPDIR" || return
}

# ask SNAPSHOT COMMAND [ARG...]: leaves the output in the file `answer`, and the warnings in `warnings`.
ask() {
	lookback "$2" "$RESULTS/$1/snapshot.lbk" --symfs "${SYMFS:-$PROGRAMS}" "${@:3}" >answer 2>warnings </dev/null
	cat answer warnings
}

# debug SNAPSHOT [OPTION...] -- COMMAND...: in gdb.
debug() {
	local options=() commands=() word
	while [[ $1 != -- ]]; do
		options+=("$1")
		shift
	done
	for word in "${@:2}"; do
		commands+=(-ex "$word")
	done
	ask "${options[0]}" gdb "${options[@]:1}" -- -nx -batch "${commands[@]}"
}

assert_wrong_turn() {
	assert_fits_screen answer
	grep -E "^\* +$(marked "$1" 'the wrong turn')  if .* to line $(marked "$1" 'only once') +only in this call\$" answer
	grep -E '^ +[0-9]+  if \(?flags & 1\b.* in 26 of 50 calls$' answer
	grep -E "^$2@38 " answer
}

@test "C++: show has the crash in its inlined function, and lines has the wrong turn" {
	local program
	for program in shop shop-clang; do
		ask $program show
		assert_fits_screen answer
		grep -A 5 "^process-crash fired in $program/[0-9]* on cpu1: SIGSEGV at address 0x0\$" answer >site
		grep -E "^  send_one \(inlined\) +\S*shop.cc:$(marked "$SHOP" 'the crash')   codec->sent" site
		grep -E '^    => .*\(%(r[a-z0-9]+)\).* \1=0( |$)' site
		grep -E "^  flush \(inlined\) +\S*shop.cc:$(marked "$SHOP" 'in flush')\$" site
		grep -E "^  flush_all\+0x[0-9a-f]+ +\S*shop.cc:$(marked "$SHOP" 'in flush_all')\$" site
		grep -E "^  main +\S*shop.cc:$(marked "$SHOP" 'in main')\$" site
		ask $program lines pick_codec
		assert_wrong_turn "$SHOP" pick_codec
		ask $program lines --call open_session@38
		assert_wrong_turn "$SHOP" open_session
		run -1 grep 'return &' answer
	done
}

@test "Rust: likewise" {
	ask ledger show
	assert_fits_screen answer
	grep -E "^  ledger::interest \(inlined\) +\S*ledger.rs:$(marked "$LEDGER" 'the crash') " answer
	grep -E "^  ledger::settle\+0x[0-9a-f]+ +\S*ledger.rs:$(marked "$LEDGER" 'in settle')\$" answer
	ask ledger lines ledger::open_account
	assert_wrong_turn "$LEDGER" ledger::open_account
}

@test "the commands that show suggests work as they are printed" {
	local snapshot commands
	for snapshot in shop oops; do
		ask $snapshot show --json
		mapfile -t commands < <(jq -r '.trigger.site.next[]' answer)
		bash -c "${commands[0]}" | grep 'its trace ends before it does'
		bash -c "${commands[1]} -- -nx -batch -ex 'bt 1'" | grep -E '^#0 .* in (send_one|trouble_oops) '
	done
}

@test "a module's oops has its instruction, registers and line" {
	local line
	line=$(grep -n '\*nowhere = ' "$SOURCE_ROOT/tests/vm/modules/trouble.c" | cut -d: -f1)
	SYMFS=$VM_RESULTS/modules ask oops show
	assert_fits_screen answer
	grep -A 2 '^the kernel oopsed in sh/[0-9]* on cpu1: page fault at address 0x0$' answer >site
	grep -E "^  trouble_oops\+0x[0-9a-f]+ \[trouble\] +\S*trouble.c:$line\$" site
	grep -E '^    => mov %e.., \(%(r..)\) .* \1=0( |$)' site
	(($(grep -c 'for more source lines' warnings) == 1))
	SYMFS=$VM_RESULTS/modules debug oops -- reverse-finish 'bt 1'
	grep -E '^#0 .* trouble_caller .*trouble.c:' answer
}

@test "without a trace, the kernel's report gives them" {
	scenario sampled
	decode oops show --symfs "$VM_RESULTS/modules" --json | jq -e '.trigger.site | .address == "0x0" and
		(.registers | any(. == "0x0")) and .stack[0].function == "trouble_oops" and .stack[0].source.line > 0 and
		any(.stack[]; .function == "vfs_write") and .next == []'
}

@test "a module of another build gives no lines" {
	mkdir other
	cp "$VM_RESULTS/modules/hello.ko" other/trouble.ko
	SYMFS=other ask oops show
	grep -E '^  trouble_oops\+0x[0-9a-f]+ \[trouble\]$' answer
	grep 'ignored other/trouble.ko: it is of another build' warnings
	grep 'give a folder with trouble.ko as --symfs' warnings
}

@test "diff finds the wrong turn, and names a system call's error without any debug file" {
	ask shop diff --call open_session@38
	grep -E "then in open_session > pick_codec \(inlined\), \S*shop.cc:$(marked "$SHOP" 'the wrong turn')\$" answer
	grep -E "^  @38 (jumps|goes on) to line $(marked "$SHOP" 'only once')," answer
	ask exit diff --syscalls --call perf_event_open@7
	assert_fits_screen answer
	grep -E '^perf_event_open@7 .*, returns -22 \(EINVAL\)$' answer
	grep -A 1 'then in perf_event_alloc+0x' answer | grep -F ', and returns -22 (EINVAL) from '
	ask exit diff --syscalls --call perf_event_open@6 --call perf_event_open@7 --json
	jq -e '[.partings[] | select(any(.sides[]; .error)) | [.at.symbol, .sides[0].error, .sides[1].error.name]] ==
		[["perf_event_alloc", null, "EINVAL"]]' answer
}

@test "diff tells a loop that only ran longer from a parting" {
	ask shop diff --call take_requests@2 --call take_requests@6 --json
	jq -e '(.partings | length > 0 and all(.loop)) and .same_after > 0' answer
	ask shop diff --call flush@1 --call flush@2 --json
	jq -e '.partings == []' answer
}

@test "an inlined function can be named wherever a function can" {
	ask shop calls pick_codec --list --json
	[[ $(grep -o '"pick_codec@[0-9]*"' answer | sort -u | wc -l) == 50 ]]
	ask shop dump --instructions --call pick_codec@38 --json
	jq -se --argjson line "$(marked "$SHOP" 'only once')" \
		'map(select(.place)) | any(.source.line == $line) and all(.place.inlined[-1].function == "pick_codec")' answer
	ask shop tree --call open_session@38 --inlined --user --depth 2
	grep -F '  pick_codec (inlined)' answer
	ask shop tree --call open_session@38
	run -1 grep inlined answer
	ask shop calls --comm shop --inlined --json
	jq -e '.functions[] | select(.function == "pick_codec (inlined)").calls == 50' answer
	ask shop export --comm shop --inlined --format folded -o -
	grep -F ';main;open_session;pick_codec (inlined)' answer
	debug shop --call pick_codec@38 -- 'bt 2'
	grep -E '^#[01] .*open_session ' answer
}

@test "inlined calls change nothing about the real ones" {
	local real='select(.type == "call" and (.flags | index("inlined") | not)) | del(.depth)'
	ask shop tree --comm shop --last 50ms --json >/dev/null
	jq -c "$real" answer >plain
	ask shop tree --comm shop --last 50ms --json --inlined >/dev/null
	jq -c "$real" answer | cmp - plain
	(($(wc -l <plain) > 1000))
}

@test "registers are private data, which trim drops" {
	local snapshot
	for snapshot in shop oops; do
		ask $snapshot show --json
		jq -e '(.private_data | index("registers")) and .trigger.site.registers != {}' answer
		lookback trim "$RESULTS/$snapshot/snapshot.lbk" --last 100ms -o trimmed.lbk
		lookback show --json trimmed.lbk >answer
		jq -e '(.private_data | index("registers") | not) and .trigger.site.registers == {}' answer
		jq -e '.trigger.site.address == "0x0" and .trigger.site.instruction' answer
		run -1 grep -E '"registers"|RAX: ' <(tar -xOf trimmed.lbk manifest.json)
		rm trimmed.lbk
	done
	ask exit show --json
	jq -e '.private_data | index("registers") | not' answer
}

@test "without debug data, the commands work by function and offset, and say once what would help" {
	mkdir none
	SYMFS=none ask shop lines open_session
	grep -E '^\* \+0x[0-9a-f]+ +(not )?taken +only in this call$' answer
	[[ $(<warnings) == 'lookback: for more source lines, build shop with -g, or give a folder with its unstripped file as --symfs' ]]
	SYMFS=none ask shop diff --call open_session@38
	grep -E 'then in open_session\+0x[0-9a-f]+$' answer
	SYMFS=none debug shop -- reverse-finish 'bt 1'
	grep -E '^#0  0x[0-9a-f]+ in main ' answer
}

@test "lines and inlined frames agree with llvm-symbolizer" {
	local program
	for program in shop shop-clang ledger; do
		lookback dump --instructions --json "$RESULTS/$program/snapshot.lbk" --symfs "$PROGRAMS" --comm $program \
			--last 100ms | "$SOURCE_ROOT/tests/lib/lines-agree.py" "$program=$PROGRAMS/$program"
	done
}

@test "gdb steps back through exactly the instructions of dump, and its stacks are those of tree" {
	local words=("$RESULTS/shop/snapshot.lbk" --symfs "$PROGRAMS" --comm shop) steps
	"$SOURCE_ROOT/tests/lib/gdb-agrees.py" steps "${words[@]}" 3>&- &
	steps=$!
	"$SOURCE_ROOT/tests/lib/gdb-agrees.py" stacks "${words[@]}"
	wait "$steps"
}

# shellcheck disable=SC2016 # gdb's variables
@test "gdb reaches the wrong turn by a breakpoint, and knows no value but at the crash" {
	debug shop -- 'print codec' reverse-stepi 'print $rdx' 'print $sp' "break shop.cc:$(marked "$SHOP" 'only once')" \
		reverse-continue bt 'print flags' 'print legacy_peers' 'info threads' disassemble delete finish next \
		reverse-next reverse-next reverse-finish continue
	grep -Fx '$1 = (Codec *) 0x0' answer
	(($(grep -cE '^\$[234] = <unavailable>$' answer) == 3))
	grep -A 5 "^Breakpoint 1, pick_codec .*shop.cc:$(marked "$SHOP" 'only once')\$" answer | grep -E '^#1 +open_session '
	grep 'Cannot access memory' warnings
	grep -E '^\* 1 +Thread [0-9]+ \(shop/[0-9]+, at -[0-9.]+ [mu]?s on cpu1\)' answer
	grep -E '^=> 0x[0-9a-f]+ <\+[0-9]+>:\s+[a-z]' answer
	tail -n 3 answer | grep ' in send_one (size=75, codec=0x0) '
}

@test "reverse-finish goes back through the PLT" {
	debug shop -- 'break take_requests' reverse-continue delete 'break snprintf' continue delete reverse-finish 'bt 1'
	grep -E '^#0 .*take_requests .* at \S*shop.cc:[0-9]+$' answer
}

# shellcheck disable=SC2016 # gdb's variables
@test "with a core dump, the last moment has its data, and no other has" {
	debug shop --core "$RESULTS/shop.core" -- up 'print session' 'print legacy_peers' bt 'frame 2' reverse-finish \
		'print legacy_peers' 'bt 1'
	grep -E '^\$1 = .*\{flags = 65, codec = 0x0\}$' answer
	grep -Fx '$2 = 1' answer
	run -1 grep '^\$3' answer
	grep -E "^#0 .* main \(\) at \S*shop.cc:$(marked "$SHOP" 'in main')\$" answer
	run -1 lookback gdb "$RESULTS/ledger/snapshot.lbk" --core "$RESULTS/shop.core" -- -batch
	[[ $output == *'shop.core is of another crash'* ]]
}

@test "gdb goes into the kernel on request, listens on no port, and leaves nothing behind" {
	mkdir temporary
	# shellcheck disable=SC2016 # gdb's shell expands it
	TMPDIR=$PWD/temporary debug exit --comm bad-request --syscalls --call perf_event_open@7 -- 'break perf_event_alloc' \
		continue bt 'shell ls -l /proc/$PPID/fd /proc/$(($(ps -o ppid= $PPID)))/fd | grep -o "socket:.*" | tr -dc "0-9\n" >sockets; cp /proc/net/unix .'
	grep -A 12 'Breakpoint 1, .*perf_event_alloc' answer | grep ' in main '
	[[ -s sockets && -z $(ls temporary) ]]
	while read -r inode; do
		grep -w "$inode" unix
	done <sockets
	run -3 lookback gdb "$RESULTS/shop/snapshot.lbk" -- -nx -batch -ex 'quit 3'
}
