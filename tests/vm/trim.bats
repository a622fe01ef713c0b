#!/usr/bin/env bats
# Trimming real traces, and exporting them to stock perf.
load ../lib/vm
load ../lib/perf-export

# borrow FILE SCENARIO PATH: sets ORIGINAL, and changes to an empty folder.
borrow() {
	scenario_of "$1" "$2"
	ORIGINAL=$PWD/$3
	cd "$BATS_TEST_TMPDIR" || return
}

# Without the lines that say where the flow starts or is lost.
branch_lines() (
	set -o pipefail
	lookback dump --branches "$@" | LC_ALL=C grep -avF -e ' 0 => ' -e ' => 0 '
)

# Finds 40000 branches of one process of the workload, in its loop and on one CPU.
# Sets CPU, PID, and RANGE to their time.
choose_range() {
	local from until
	read -r CPU PID from until < <(branch_lines "$ORIGINAL" --comm mixed-work | awk '
		$1 $6 != run { run = $1 $6; count = 0 }
		!count { if (!/ mixed_round[+]/) next; from = $2 }
		++count == 40000 { sub(/.*\//, "", $6)
			printf "%d %d %.0f %.0f\n", substr($1, 2), $6, from * 1e9, $2 * 1e9; exit }')
	RANGE=(--from "${from}ns" --until "${until}ns")
}

# assert_trims MINIMUM CHOICE...: trims to part.lbk, with the same samples. Leaves the original's branches in
# "expected": those in the time of COMPARED if that is set, and at least so many.
assert_trims() {
	lookback trim "$ORIGINAL" -o - "${@:2}" >part.lbk
	lookback check part.lbk --json >report
	branch_lines "$ORIGINAL" "${@:2}" "${COMPARED[@]}" >expected
	(($(wc -l <expected) >= $1))
	lookback dump --samples "$ORIGINAL" "${@:2}" >samples
	lookback dump --samples part.lbk | cmp samples -
}

assert_same_part() {
	assert_trims "$@"
	branch_lines part.lbk "${@:2}" "${COMPARED[@]}" >actual
	cmp expected actual
}

# assert_same_tasks CHOICE...: another task's user code is a gap, whose effects can last until the next PSB. So a
# chosen branch may be missing, but only inside a gap, after such code, and seldom. None is invented, in any task.
assert_same_tasks() {
	assert_trims 40000 "$@"
	lookback dump --branches part.lbk >part
	awk 'FILENAME == "part" {
			if (/ gap: trimmed/ && $3 !~ /^ffff/ && $3 != "0") after_other[$1] = 1
			if (/ gap: /) { if (after_other[$1] && !lost[$1]) { lost[$1] = 1; from[$1, ++gaps[$1]] = $2 } }
			else if ($3 == "0" && lost[$1]) { lost[$1] = 0; until[$1, gaps[$1]] = $2 }
			else kept[$1 " " $2 " " $3 " " $5]++
			next
		}
		kept[$1 " " $2 " " $3 " " $5]-- <= 0 {
			for (n = gaps[$1]; n && from[$1, n] > $2; n--) continue
			if (!n || until[$1, n] < $2 || ++missing > 4000) { print "missing: " $0; exit 1 }
		}' part expected
	branch_lines "$ORIGINAL" "${COMPARED[@]}" >all
	branch_lines part.lbk "${COMPARED[@]}" >actual
	awk '{ wanted = $1 " " $2 " " $3 " " $5
		do { if ((getline <"all") <= 0) { print "invented: " wanted; exit 1 } }
		while ($1 " " $2 " " $3 " " $5 != wanted) }' actual
	(($(lookback dump --branches part.lbk "$@" "${COMPARED[@]}" | wc -l) > 36000))
}

borrow_workload() {
	borrow exact five_snapshots 3/snapshot.lbk
	choose_range
}

@test "the last millisecond of a kernel snapshot has the same branches, in under 1 MB" {
	borrow scopes kernel_only full/snapshot.lbk
	assert_same_part 1 --last 1ms
	(($(stat -c %s part.lbk) < 1000000))
	jq -e '.gaps == [] and .trimmed.from == -1000000' report
}

@test "a range of time has the same branches, and ends in a gap" {
	borrow_workload
	assert_same_part 40000 "${RANGE[@]}"
	jq -e "[.gaps[] | select(.cpu == $CPU)][-1].cause == \"trimmed\"" report
}

@test "one CPU has the same branches" {
	borrow_workload
	COMPARED=("${RANGE[@]}")
	assert_same_part 40000 --cpu "$CPU"
	jq -e "[.cpus[].cpu] == [$CPU] and .trimmed.cpus" report
}

@test "a name has the same branches, and nothing is left of other programs" {
	borrow_workload
	COMPARED=("${RANGE[@]}")
	assert_same_tasks --comm mixed-work
	jq -e '.trimmed.tasks and any(.gaps[]; .cause == "trimmed")' report
	zstd -dc "$ORIGINAL" >whole.tar
	zstd -dc part.lbk >part.tar
	for word in bin/bash execute_command lookback-copy; do
		grep -qaF "$word" whole.tar
		run -1 grep -qaF "$word" part.tar
	done
}

@test "a process has the same branches, and none is invented in the other tasks" {
	borrow_workload
	COMPARED=("${RANGE[@]}")
	assert_same_tasks --pid "$PID"
}

@test "libipt takes what was left out for a gap too" {
	# Of any task: without compression, what ran after the workload may have lapped the ring.
	borrow exact no_return_compression full/snapshot.lbk
	read -r from until < <(branch_lines "$ORIGINAL" --cpu 0 |
		awk 'NR == 100000 { from = $2 } NR == 140000 { printf "%.0f %.0f\n", from * 1e9, $2 * 1e9; exit }')
	lookback trim "$ORIGINAL" -o part.lbk --cpu 0 --from "${from}ns" --until "${until}ns"
	lookback check part.lbk --json --decoder libipt | jq -e '[.gaps[].cause] == ["trimmed"]'
}

@test "a recording by stock perf can be trimmed" {
	borrow machine perf data
	assert_same_part 1 --last 20ms
}

@test "perf decodes the export of user and kernel code to the same branches, with names" {
	borrow_workload
	lookback trim "$ORIGINAL" -o part.lbk "${RANGE[@]}"
	assert_perf_agrees part.lbk 40000
	grep -qE ' mixed_round => +[0-9a-f]+ step_add$' theirs
	grep -q ' pipe_write$' theirs
}

@test "perf decodes the export of a window with text pokes to the same branches" {
	borrow patched-code patches inside/window/snapshot.lbk
	lookback export "$ORIGINAL" --format perf -o whole
	# The first poke switches the scheduler's statistics on, and the next at its address switches them off.
	read -r from until < <(perf_script whole --no-itrace --show-text-poke-events --ns -F time | awk \
		-v trigger="$(tar -xOf "$ORIGINAL" --occurrence manifest.json | jq -r .trigger.time)" '
		!/TEXT_POKE.* old len [1-9]/ { next }
		!site { site = $3; from = $1 * 1e9 - trigger - 1e6; next }
		$3 == site { printf "%.0f %.0f\n", from, $1 * 1e9 - trigger; exit }')
	lookback trim "$ORIGINAL" -o part.lbk --from "${from}ns" --until "${until}ns"
	assert_perf_agrees part.lbk 10000
	grep -q ' text_poke_bp_batch$' theirs
	grep -q ' __update_stats_wait_start$' theirs
}
