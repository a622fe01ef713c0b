#!/usr/bin/env bats
# show and timeline, on the snapshot that tests/unit/write-incident.c describes.

load ../lib/common

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	"$BUILD/tests/unit/write-incident" intel_pt >traced.lbk
	"$BUILD/tests/unit/write-incident" sampling >sampled.lbk
}

# row LABEL [MARK COUNT]...: the output has this row of a chart.
row() {
	local text
	printf -v text %-8s "$1"
	while (($# > 1)); do
		text+=$(printf "%$3s" '' | tr ' ' "$2")
		shift 2
	done
	grep -Fx -- "$text" <<<"$output"
}

@test "show gives each CPU's stack, and the task that the recorder displaced" {
	lookback show traced.lbk | sed -n '/^cpu0/,/^$/p' | diff - <(
		cat <<-'END'
			cpu0    180 us  lookbackd/9 (the recorder)  (callers unknown) > main > serve > parse
			     before it  server/7 until -50 us  ~_start > ~main > serve > parse > asm_sysvec_reschedule_ipi
			cpu2    100 us  worker/20  (callers unknown) > serve > parse
			~ marks a caller that only a sample shows

		END
	)
}

@test "show --json has the same stacks, whole" {
	lookback show traced.lbk --json | jq .cpus >cpus
	jq -e 'map(.recorder) == [true, false] and .[1].before == null' cpus
	jq -e '.[1].call_stack | .callers_unknown and (.calls | map([.function, .start])) == [["parse", -20000], ["serve", null]]' cpus
	jq -e '.[0].before | .task.tid == 7 and .until == -50000' cpus
	jq -e '.[0].before.call_stack.calls | map(select(.sampled).symbol) == ["main", "_start"] and
		map(select(.kind == "interrupt").function) == ["asm_sysvec_reschedule_ipi"] and
		any(.function == "__schedule")' cpus
}

@test "without a trace, the displaced task is placed by its last sample" {
	run -0 lookback show sampled.lbk
	[[ ${lines[3]} == "     before it  server/7 until -50 us  (sampled at -170 us) _start > main > serve > parse" ]]
	lookback show sampled.lbk --json | jq -e 'all(.cpus[]; .call_stack == null)'
}

@test "timeline charts the switch records, and sums them by name" {
	run -0 lookback timeline sampled.lbk
	[[ ${lines[0]} == "cpu0    switches: the last 1 ms, 40% busy" ]]
	row cpu0 . 10 B 20 . 50 B 15 C 5
	row cpu2 A 50 . 40 A 10
	grep -x 'A worker x2  *600 us  *3  300 us at -800 us, cpu2' <<<"$output"
	grep -x 'B server/7  *350 us  *2  200 us at -900 us, cpu0' <<<"$output"
	[[ ${lines[-1]} == "interrupts show only in a hardware trace" ]]
}

@test "timeline states each CPU's window, and marks interrupts and gaps" {
	run -0 lookback timeline traced.lbk
	[[ ${lines[0]} == *"; trace: the last 180 us, no gaps" && ${lines[1]} == *"; trace: the last 100 us, 1 gap" ]]
	[[ ${lines[2]} == "gap: overflow: "*"(on cpu2 at -30 us)" ]]
	grep -E '^  trace  {44}-+\|#' <<<"$output"
	grep -x 'timer interrupt  *14 us  *2  10 us at -80 us, cpu2, worker/20 in parse' <<<"$output"

	run -0 lookback timeline traced.lbk --last 100us
	row '  trace' - 20 '#' 10 - 30 '#' 4 - 6 '!' 10 - 20
}

@test "timeline --json lists every run and interrupt" {
	lookback timeline traced.lbk --json --cpu 2 >json
	jq -e '.cpus | map([.cpu, .switch_window.from, .trace_window.from]) == [[2, -1000000, -100000]]' json
	jq -e '.cpus[0].runs | map([.task.tid, .from / 1000, .until / 1000]) ==
		[[20, -1000, -800], [21, -800, -500], [0, -500, -100], [20, -100, 0]]' json
	jq -e '.cpus[0].interrupts | map([.start, .duration, .task.tid, .function]) ==
		[[-80000, 10000, 20, "parse"], [-40000, 4000, 20, "parse"]]' json
	jq -e '.tasks | map([.task.tid, .count, .total]) == [[0, 1, 400000], [20, 2, 300000], [21, 1, 300000]]' json
	jq -e '.interrupts == [{name: "timer interrupt", count: 2, total: 14000, longest: 10000}]' json
}

@test "timeline's filters narrow tasks, interrupts and time, and hide no gap within it" {
	lookback timeline traced.lbk --json --pid 21 | jq -e '[.cpus[].runs[].task.tid] == [21] and
		.interrupts == [] and (.gaps | length) == 1'
	lookback timeline traced.lbk --json --comm worker --last 45us | jq -e '.interrupts[0].count == 1 and
		(.tasks | map(.total)) == [45000]'
	lookback timeline traced.lbk --json --last 10us | jq -e '.gaps == []'
	run -0 lookback timeline traced.lbk --pid 21
	[[ ${lines[-1]} == "the trace shows no interrupts of the chosen tasks" ]]
	run -0 lookback timeline traced.lbk --until -500us
	[[ ${lines[-1]} == "interrupts are not known, since the trace covers none of this time" ]]
	run -0 lookback timeline sampled.lbk --comm worker
	row cpu0 . 10 + 20 . 50 + 20
	row cpu2 A 20 B 30 . 40 A 10
}
