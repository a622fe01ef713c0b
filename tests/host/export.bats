#!/usr/bin/env bats
# `lookback export`, on a kept trace of a known program and on a fresh snapshot of samples.
# shellcheck disable=SC2016,SC2154 # jq's variables; run sets stderr

load ../lib/common
load ../lib/export

TRACE=$SOURCE_ROOT/tests/data/format-1.lbk
HOSTILE_NAME=$'#;\n<a>&"\xff\xef\xbf\xbe '
HOSTILE_SYMBOL=$'x;1\n</title><script>]]>&\e\xef\xbf\xbf'

is_hot() {
	lb snapshot -o - >"$SAMPLES" &&
		(($(lookback dump "$SAMPLES" --samples --pid "$WORKLOAD_PID" | grep -c inner_caller) >= 10))
}

setup_file() {
	export SAMPLES=$BATS_FILE_TMPDIR/samples.lbk
	can-record &>/dev/null || return 0
	cd "$BATS_FILE_TMPDIR" || return
	objcopy --redefine-sym "hot_function=$HOSTILE_SYMBOL" "$BUILD/tests/workloads/hot-loop" "$HOSTILE_NAME"
	start_daemon --set Source=sampling
	start_workload "./$HOSTILE_NAME"
	export HOSTILE_PID=$WORKLOAD_PID
	wait_until is_hot
	stop_workloads
	stop_daemon
}

teardown_file() {
	stop_workloads
	stop_daemon
}

setup() {
	mkdir "$BATS_TEST_TMPDIR/out"
	cd "$BATS_TEST_TMPDIR/out" || return
}

folded() {
	lookback export "$@" --format folded -o -
}

@test "wrong usage exits 2 and writes nothing" {
	run -2 lookback export "$TRACE" -o out
	[[ ${lines[0]} == "lookback: export needs --format" ]]
	run -2 lookback export "$TRACE" --format svg
	[[ ${lines[0]} == "lookback: export needs -o OUT"* ]]
	run -2 lookback export "$TRACE" --format png -o out
	[[ ${lines[0]} == "lookback: --format takes perfetto, svg"*", not 'png'" ]]
	[[ -z $(ls -A) ]]
}

@test "the output replaces a file whole, and only its owner may read it" {
	echo old >out
	chmod 644 out
	lookback export "$TRACE" --format svg -o out
	[[ $(stat -c %a out) == 600 && $(ls -A) == out ]]
	lookback export "$TRACE" --format svg -o - | cmp - out
}

@test "a write that fails keeps the old file, and names the cause" {
	echo old >out
	run -1 bash -c 'trap "" XFSZ; ulimit -f 1; lookback export "$0" --format perfetto -o out' "$TRACE"
	[[ $output == "lookback: cannot write out: File too large" ]]
	[[ $(<out) == old && $(ls -A) == out ]]
	run -1 lookback export "$TRACE" --format folded -o /dev/full
	[[ $output == "lookback: cannot write /dev/full: No space left on device" ]]
	run -1 lookback export "$TRACE" --format folded -o absent/out
	[[ $output == "lookback: cannot create absent/out: No such file or directory" ]]
}

@test "a closed pipe ends the export quietly" {
	run -0 bash -o pipefail -c 'lookback export "$0" --format perfetto -o - | true' "$TRACE"
	[[ -z $output ]]
}

@test "the snapshot is never its own output" {
	cp "$TRACE" in
	ln -s in link
	for name in in link; do
		run -1 lookback export in --format svg -o "$name"
		[[ $output == "lookback: $name is the file being read"* ]]
	done
	cmp in "$TRACE"
}

@test "perfetto has a slice for every call, properly nested, and marks the call that is cut" {
	export_slices "$TRACE"
	assert_slices 'named("branch") | length == 500 and all(.parent == "_start" and .category == "user")' \
		'named("leaf") | length == 1000 and all(.parent == "branch" and (.args.unfinished or .args.entered_before | not))' \
		'named("leaf") | all(.track | startswith("sample-program/"))' \
		'named("_start") | length == 1 and .[0].depth == 0 and .[0].args.unfinished' \
		'on("trigger") | length == 1 and (.[0].args.trust | test("^complete: trace [0-9.]+ ms, samples [0-9]"))' \
		'any(.track | test("^cpu[0-9] coverage$")) and any(.name | startswith("sample-program/"))'
}

@test "folded gives each stack its self time in nanoseconds" {
	folded "$TRACE" >stacks
	export_slices "$TRACE"
	# What a leaf spent in the kernel lies below it in both.
	assert_slices "named(\"leaf\") | map(.duration - (.args.off_cpu_ns // 0)) | add ==
		$(grep ';_start;branch;leaf[ ;]' stacks | total_weight)" \
		"named(\"_start\")[0] | .duration - (.args.off_cpu_ns // 0) == $(total_weight <stacks)"
	run -1 grep -vE '^sample-program;(\[unknown callers\];)?_start(;branch(;leaf)?)?(;\[kernel\])? [1-9][0-9]*$' stacks
}

@test "--last cuts the time and never the stack" {
	local last
	export_slices "$TRACE"
	last=$(jq -s '(map(select(.name == "trigger"))[0].time) - (map(select(.name == "leaf"))[700].time)' slices)
	export_slices "$TRACE" --last "${last}ns"
	assert_slices 'named("leaf") | length >= 300 and length < 1000 and all(.parent == "branch")' \
		"named(\"trigger\")[0].time as \$trigger | map(.time) | min == \$trigger - $last" \
		'named("_start") | length == 1 and .[0].args.entered_before' \
		"named(\"_start\")[0] | .duration - (.args.off_cpu_ns // 0) == $(folded "$TRACE" --last "${last}ns" | total_weight)"
}

@test "a filter that passes nothing gives an empty, valid file" {
	run -0 --separate-stderr folded "$TRACE" --comm nobody
	[[ -z $output && $stderr == *": no timed calls pass the filters" ]]
	export_slices "$TRACE" --pid 1
	assert_slices 'all(.category == "lookback")'
	export_svg "$TRACE" --comm nobody
	grep -q 'shown only: threads named nobody' picture.svg
	grep -q 'Nothing ran' picture.svg
}

@test "the picture has show's header, the CPUs and the functions" {
	export_svg "$TRACE"
	run -0 lookback show "$TRACE"
	for line in 1 2 3; do
		[[ $(svg_query "string(//*[name() = 'text'][$line])") == "${lines[line - 1]}" ]]
	done
	[[ $(count_boxes u 'leaf: ') == 1 && $(count_boxes u 'branch: ') == 1 ]]
	(($(count_boxes t0 sample-program/) >= 1 && $(count_boxes window cpu) >= 1))
}

@test "--samples works from the samples of a file that has a trace" {
	local count
	count=$(lookback dump "$TRACE" --samples --json | jq -s 'map(select(.task.tid != 0)) | length')
	((count > 0))
	[[ $(folded "$TRACE" --samples | total_weight) == "$count" ]]
	export_slices "$TRACE" --samples
	assert_slices "map(select(.args.stack)) | length == $count and all(.duration == null)" \
		'any(.name == "sampled") and any(.name | startswith("on cpu"))'
}

@test "an export for perf is read back with its names" {
	lookback export "$TRACE" --format perf -o folder
	lookback dump --branches --symfs folder/symfs folder >branches
	[[ $(grep -c 'call branch+.* => leaf+0x0$' branches) == 1000 ]]
}

@test "hostile names cannot break a folded line" {
	require_recording
	folded "$SAMPLES" --pid "$HOSTILE_PID" >stacks
	grep -qF ';inner_caller;x\x3b1\x0a</title><script>]]>&\x1b' stacks
	grep -qF $'\\x23\\x3b\\x0a<a>&"\\xff\xef\xbf\xbe\\x20;' stacks
	LC_ALL=C run -1 grep -avE '^[^;#]+(;[^;]+)+ [1-9][0-9]*$' stacks
	[[ $(total_weight <stacks) == $(lookback dump "$SAMPLES" --samples --json --pid "$HOSTILE_PID" | wc -l) ]]
}

@test "hostile names stay text in the picture" {
	require_recording
	export_svg "$SAMPLES" --pid "$HOSTILE_PID"
	(($(count_boxes u 'x;1\x0a</title><script>]]>&\x1b\xef\xbf\xbf: ') >= 1))
	(($(count_boxes t0 '#;\x0a<a>&"\xff\xef\xbf\xbe : ') == 1))
	export_svg "$SAMPLES" --comm "$HOSTILE_NAME"
}

@test "hostile names are UTF-8 in perfetto" {
	require_recording
	export_slices "$SAMPLES" --pid "$HOSTILE_PID"
	assert_slices 'any((.track | startswith("#;\\x0a<a>&\"\\xff")) and
		(.args.stack // "" | contains("outer_caller > inner_caller > x;1\\x0a</title>")))'
}
