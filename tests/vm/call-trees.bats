#!/usr/bin/env bats
# Programs whose calls are known, recorded machine-wide, as a command, and as a command without the kernel.
load ../lib/vm

# outline RECORDING: writes RECORDING.outline, with "DEPTH NAME" for each of the program's calls. System calls,
# and the fault in touch(), are "[EVENT]" without their insides; other faults and interrupts are left out.
outline() {
	scenario known
	[[ ! -f $1.outline ]] || return 0
	lookback tree "$1.lbk" --comm known-calls --depth 11 --json | awk -F '[:,]' '
		/"type":"call"/ {
			for (i = NF - 1; i > 0; i--) field[$i] = $(i + 1)
			depth = field["\"depth\""] + 0; kind = field["\"kind\""]; name = field["\"function\""]
			if (inside && depth > level) next
			inside = kind !~ /function|signal/; level = depth; names[depth] = name
			if (kind ~ /interrupt/ || (kind ~ /fault/ && names[depth - 1] != "\"touch\"")) next
			if (inside) name = "[" field["\"event\""] "]"
			gsub(/"/, "", name)
			print depth, name
		}' >"$1.part"
	mv "$1.part" "$1.outline"
}

# assert_tree RECORDING TREE: the first call of the tree's root, written as "root(child(grandchild) child)".
assert_tree() {
	local found
	outline "$1"
	found=$(awk -v root="${2%%(*}" '
		function close_to(depth) { for (; last > depth; last--) printf ")" }
		{ depth = $1; sub(/^[0-9]+ /, "") }
		started && depth <= base { exit }
		!started && $0 == root { started = 1; base = last = depth; printf "%s", $0; next }
		started { close_to(depth); printf "%s%s", (depth > last ? "(" : " "), $0; last = depth }
		END { close_to(base) }' "$1.outline")
	[[ $found == "$2" ]] || { echo "$1: $found" && false; }
}

# assert_level RECORDING NAME SINCE COUNT: from the first call of SINCE on, COUNT calls of NAME are one deeper.
assert_level() {
	outline "$1"
	run awk -v name="$2" -v since="$3" '!base && $2 == since { base = $1 + 1 }
		base && $2 ~ /^part_/ && $2 != since && since ~ /^part_/ { exit }
		base && $2 == name { count[$1 - base]++ }
		END { for (offset in count) print offset, count[offset] }' "$1.outline"
	[[ $output == "0 $4" ]]
}

@test "recursion, tail calls and threads give exactly their trees" {
	for recording in machine both user; do
		assert_tree "$recording" 'part_recursion(recurse(recurse(recurse(leaf))) leaf)'
		assert_tree "$recording" 'part_tail_calls(tail_first(tail_second(tail_last(leaf))) leaf)'
		assert_tree "$recording" 'part_thread(recurse(recurse(leaf)))'
	done
}

@test "a call through the PLT is one call, bound or not" {
	for recording in machine both user; do
		assert_tree "$recording" 'part_library(getppid([getppid]) getppid([getppid]))'
	done
}

@test "a signal handler and a page fault are below what they interrupted" {
	for recording in machine both; do
		assert_tree "$recording" 'part_signal(kill([kill] on_signal(leaf) [rt_sigreturn]) leaf)'
		assert_tree "$recording" 'part_fault(touch([page fault]) leaf)'
	done
}

@test "a thread keeps its stack when it moves between CPUs" {
	local move='move_to(sched_setaffinity([sched_setaffinity]))'
	for recording in machine both user; do
		assert_tree "$recording" "part_migration($move leaf $move leaf)"
	done
}

@test "the kernel's retpolines and return thunks are folded away" {
	scenario known
	lookback dump both.lbk --branches | grep -m 1 '=> __x86_indirect_thunk_'
	lookback tree both.lbk --json | grep -o '"depth":[0-9]*\|"function":"[^"]*"' | paste - - | tr -d '"' |
		awk -F '[:\t]' '{ names[$2] = $4; edges[names[$2 - 1] " " $4] } END { for (edge in edges) print edge }' >edges
	run -1 grep -E '_thunk|@plt|^__switch_to_asm __switch_to_asm$' edges
	# The scheduler reaches its class through a function pointer.
	grep -x 'dequeue_task dequeue_task_fair\|__schedule dequeue_task_fair' edges
}

@test "the depth is right through 1,000 longjmps, exceptions and changes of context" {
	for recording in machine both user; do
		assert_level "$recording" leaf part_longjmp 1000
		assert_level "$recording" after_catch part_exceptions 1000
		assert_level "$recording" leaf part_contexts 1000
		[[ $(grep ' coroutine_step$' "$recording.outline" | uniq -c | xargs) == '1000 1 coroutine_step' ]]
	done
}

@test "the one slow request among thousands is named, with its cause, on the first screen" {
	scenario known
	run -0 lookback calls machine.lbk handle_request
	[[ ${lines[0]} == '3000 calls '* ]]
	head -n 24 <<<"$output" | grep '^slowest: known-calls/'
	head -n 24 <<<"$output" | grep 'off-cpu.*refill_cache\|refill_cache.*off-cpu'
}
