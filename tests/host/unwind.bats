#!/usr/bin/env bats
# Unwind=dwarf: the stacks of programs without frame pointers, and of precise samples.

load ../lib/common

# record FILE [--set KEY=VALUE]... -- COMMAND...
record() {
	SHARED_CACHE=$BATS_FILE_TMPDIR/cache prepare_daemon
	lookbackd "${DAEMON_ARGS[@]}" --set Source=sampling --set SampleFrequency=999 --set MemoryMax=128M \
		--set WaitStacks=no "${@:2}" 3>&-
	mv "$STORE"/*.lbk "$1"
}

setup() {
	require_recording
	cd "$BATS_TEST_TMPDIR" || return
	export HOME=$PWD
}

# A line for each sample, oldest first, with its functions, outermost first.
stacks() {
	lookback dump --samples "$@" | awk '
		/^\t/ { sub(/\+0x[0-9a-f]+$/, ""); line = $NF (line == "" ? "" : " ") line; next }
		line != "" { print time, line; line = "" }
		{ time = $2 }
		END { if (line != "") print time, line }' | LC_ALL=C sort -g | cut -d ' ' -f 2-
}

# The same for stock perf.
perf_stacks() {
	perf script -i "$1" -F ip,sym --no-inline |
		awk -v RS= -F '\n' '{ for (i = NF; i; i--) { split($i, word, " "); printf "%s ", word[2] } print "" }'
}

# Leaves out the samples from before and after main, which cannot reach it.
while_in_main() {
	awk '{ line[NR] = $0 } / main( |$)/ { last = NR; if (!first) first = NR }
		END { for (i = first; first && i <= last; i++) print line[i] }'
}

# share PATTERN: of 10,000 lines, how many match. Fails if there are too few to tell.
share() {
	awk -v pattern="$1" '$0 ~ pattern { n++ } END { if (NR < 500) exit 1; print int(n * 10000 / NR) }'
}

@test "a program without frame pointers unwinds to main in 99% of its samples, and as often as with perf" {
	local all ours theirs
	command -v perf >/dev/null || cannot_run "perf is not installed"
	record dwarf.lbk --set Unwind=dwarf -- no-frames 1
	perf record -q -e cpu-clock -F 999 --call-graph dwarf -o perf.data -- no-frames 1
	all=$(stacks dwarf.lbk | share '^_start .* main( |$)')
	ours=$(stacks dwarf.lbk | while_in_main | share ' main( |$)')
	theirs=$(perf_stacks perf.data | while_in_main | share ' main( |$)')
	echo "of 10000: $all of all, $ours while in main, and $theirs with perf"
	((all >= 9900 && ours >= theirs))

	# And from the bytes that perf recorded. The vDSO is in its cache.
	all=$(stacks perf.data --symfs "$HOME" | share '^_start .* main( |$)')
	((all >= 9900))

	stacks dwarf.lbk >lines
	grep -Eq ' main serve sort_numbers .*qsort.* compare$' lines
	grep -Eq ' main serve format_number [a-z_]*snprintf ' lines
	grep recurse lines >recursions
	run -1 grep -Ev ' main serve( recurse)+( |$)' recursions
}

@test "a static program that has .eh_frame and no .eh_frame_hdr unwinds to _start" {
	local whole
	run -0 readelf -SlW "$(command -v no-frames-static)"
	[[ $output == *' .eh_frame '* && $output != *eh_frame_hdr* && $output != *GNU_EH_FRAME* ]]
	record static.lbk --set Unwind=dwarf -- no-frames-static 1
	stacks static.lbk | while_in_main >lines
	whole=$(share '^_start .* main( |$)' <lines)
	((whole >= 9900))
	run -1 grep -Ev '^(_start|\[cut\]) ' lines
}

@test "a stack that is deeper than StackSize is marked as cut" {
	record short.lbk --set Unwind=dwarf --set StackSize=1K -- no-frames 0.3
	stacks short.lbk | while_in_main >lines
	grep -q '^_start .* main serve recurse' lines
	grep -Eq '^\[cut\] .*(printf|qsort)' lines
	run -1 grep -Ev '^(_start|\[cut\]) ' lines
	lookback dump --samples short.lbk | grep -qxF $'\t[cut]'
}

# The address of a label in the workload `skid`.
label() {
	nm "$(command -v skid)" | awk -v name="$1" '$3 == name { sub(/^0*/, "", $1); print $1 }'
}

# move_samples chain|no-chain: from real.lbk to moved.lbk. Writes the file `pairs`, with a line for each sample in
# `skidding`: its new address, its true callers, its callers now, and whether they are cut.
move_samples() {
	local name ranges=() file
	for name in push sub add pop; do
		ranges+=("$(label "${name}_at")-$(label "${name}_end")")
	done
	"$BUILD/tests/unit/move-samples" "$1" "${ranges[@]}" <real.lbk >moved.lbk
	for file in real moved; do
		lookback dump --samples --json $file.lbk | jq -c 'select(.stack[0].symbol == "skidding")' >$file.json
	done
	jq -n --slurpfile real real.json --slurpfile moved moved.json '[$real, $moved] | transpose |
		map({at: .[1].stack[0].address, truth: .[0].stack[1:], callers: .[1].stack[1:], cut: .[1].cut})' >pairs
	jq -e 'all(.truth | map(.symbol // "?") | join(" ") | test("^(decoy )?dispatch_[a-z]+ serve main .*_start$"))' pairs
	for name in push sub add pop; do
		jq -e --arg at "0x$(label "${name}_at")" 'map(select(.at == $at)) | length >= 20' pairs
	done
}

# Of `pairs`, those whose address was moved.
moved_pairs() {
	local name
	for name in push sub add pop; do
		jq --arg at "0x$(label "${name}_at")" '.[] | select(.at == $at)' pairs
	done | jq -s .
}

@test "samples moved back over a push, a pop or a stack adjustment never give a wrong stack" {
	local calls name
	[[ $(uname -m) == x86_64 ]] || skip "the workload is written for x86-64"
	for calls in direct indirect; do
		record real.lbk --set Unwind=dwarf -- skid $calls
		move_samples chain
		jq -e 'all(.callers == .truth and (.cut | not))' pairs

		move_samples no-chain
		jq -c 'group_by(.at)[] | [.[0].at, length, (map(select(.cut)) | length)]' pairs
		jq -e 'all(if .cut then .callers == .truth[:.callers | length] else .callers == .truth end)' pairs
		# An indirect call may have gone elsewhere. Where a direct one gives the only reading, there is no cut.
		if [[ $calls == indirect ]]; then
			jq -e 'all(.[] | select(.truth[0].symbol != "decoy"); .cut and .callers == [])' <(moved_pairs)
			continue
		fi
		for name in push add pop; do
			jq -e --arg at "0x$(label "${name}_at")" \
				'all(.[] | select(.at == $at and .truth[0].symbol != "decoy"); .cut | not)' pairs
		done
	done
}

has_stack_bytes() {
	local text
	lookback show --json "$1" | jq -e --argjson expected "$2" '.has_stack_bytes == $expected'
	text=$(lookback show "$1")
	if $2; then
		[[ $text == *"private data: "*"stack bytes, which may hold secrets"* ]]
	else
		[[ $text != *"stack bytes"* ]]
	fi
}

# The environment lies at the top of the stack.
record_secret() {
	# shellcheck disable=SC2016 # the inner shell expands it
	record "$@" -- env -i SECRET=swordfish-4711 sh -c 'exec "$0" 0.2' "$(command -v no-frames)"
}

count_secrets() {
	tar -xOf "$1" --wildcards 'cpu*' | grep -ac swordfish-4711
}

@test "stack bytes are off by default, show says when a file has them, and trim drops them" {
	record_secret default.lbk --set WaitStacks=yes
	has_stack_bytes default.lbk false
	run -1 count_secrets default.lbk

	record_secret dwarf.lbk --set WaitStacks=yes --set Unwind=dwarf --set StackSize=32K
	has_stack_bytes dwarf.lbk true
	count_secrets dwarf.lbk

	lookback trim dwarf.lbk -o trimmed.lbk
	has_stack_bytes trimmed.lbk false
	run -1 count_secrets trimmed.lbk
	stacks trimmed.lbk | grep -q '^_start .* main serve '
	assert_same <(lookback dump --samples dwarf.lbk) <(lookback dump --samples trimmed.lbk)
}

@test "Precise=yes is either in effect or warned of" {
	record precise.lbk --set Precise=yes -- no-frames 0.1
	tar -xOf precise.lbk manifest.json |
		jq -e '.recorder.precise or any(.warnings[]; startswith("Precise=yes has no effect"))'
}
