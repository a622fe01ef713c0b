#!/usr/bin/env bats
# Choosing tasks and times: on the snapshot that tests/unit/write-incident.c describes, and on a live one.
# shellcheck disable=SC2016,SC2154 # jq's variables; run sets stderr

load ../lib/common
load ../lib/export

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	"$BUILD/tests/unit/write-incident" intel_pt cgroups >file.lbk
}

teardown() {
	if [[ ${GROUP-} ]]; then
		# Neither unshare nor the first process of a namespace heeds SIGTERM.
		kill -KILL "${WORKLOAD_PIDS[@]}" 2>/dev/null || true
		stop_workloads
		wait_until grep -qx 'populated 0' "$GROUP/cgroup.events"
		find "$GROUP" -depth -type d -exec rmdir {} +
	fi
	stop_daemon
}

# chooses TIMES ARG...: the threads that pass ran for this long, as TID:MICROSECONDS, and nothing is remarked.
chooses() {
	run -0 --separate-stderr lookback timeline file.lbk --json "${@:2}"
	[[ -z $stderr ]]
	jq -e --arg times "$1" '$times == (.tasks | group_by(.task.tid) |
		map("\(.[0].task.tid):\(map(.total) | add / 1000)") | join(" "))' <<<"$output"
}

# remarks MESSAGE ARG...
remarks() {
	run -0 --separate-stderr lookback dump file.lbk --samples "${@:2}"
	[[ -z $output && $stderr == "lookback: file.lbk $1"$'\n'"lookback: file.lbk: nothing passes the filters" ]]
}

@test "a task passes if it is in each list" {
	chooses "7:350 21:300" --pid 7,21
	chooses "7:350 20:300 21:300" --comm server,worker
	chooses "7:350" --comm server,worker --pid 7,9
	chooses "20:300 21:200" --unit system.slice --container abc1 --comm worker
}

@test "the recorder's threads are marked, and the hottest stacks keep containers apart" {
	local view words
	"$BUILD/tests/unit/write-incident" intel_pt cgroups samples >busy.lbk
	run -0 lookback show busy.lbk
	[[ $(grep -o '^ 25.0% .*  _start' <<<"$output") == "$(printf ' 25.0%%  %s  _start\n' 'lookbackd (the recorder)' \
		'server [web.service]' 'worker [abc100000000]' 'worker [abc200000000]')" ]]
	lookback show --json busy.lbk | jq -e '[.hot_stacks[] | [.comm, .task.recorder, .task.container[:4]]] ==
		[["lookbackd", true, null], ["server", null, null], ["worker", null, "abc1"], ["worker", null, "abc2"]]'
	for view in tree 'tree --samples' timeline 'calls parse --samples' 'calls main --list' 'dump --samples' \
		'export -o - --format '{folded,svg,perfetto}{,' --samples'}; do
		read -ra words <<<"$view"
		lookback "${words[0]}" busy.lbk "${words[@]:1}" | grep -aq 'lookbackd.* (the recorder)'
	done
	lookback tree --samples --json busy.lbk | jq -se 'map([.comm, .recorder]) | unique ==
		[["lookbackd", true], ["server", null], ["worker", null]]'
}

@test "a list of calls says in JSON too that the trace has gaps" {
	lookback calls file.lbk parse --list --json | jq -se 'length > 0 and all(.gaps == 1)'
	lookback calls file.lbk parse --list --json --cpu 0 | jq -se 'length > 0 and all(.gaps == 0)'
}

@test "a comma in a thread's name parts nothing" {
	chooses "" --comm a,b
	chooses "7:350" --comm a,b,server
	chooses "7:350" --comm a,server
	lookback trim file.lbk --comm server,a,b -o part.lbk
	remarks "has no thread named 'b'; did you mean a,b or lookbackd?" --comm b,a
	run -0 lookback dump part.lbk --samples --comm a
	[[ $output == *"has no thread named 'a'"* ]]
}

@test "cgroups, units and containers choose a thread for as long as it is in them" {
	chooses "7:350 9:50 20:300 21:300" --cgroup /
	chooses "7:350 9:50 20:300 21:300" --cgroup /sys/fs/cgroup/system.slice/
	chooses "7:350" --cgroup system.slice/web.service
	chooses "7:350 9:50" --unit web,lookbackd.service
	chooses "20:300 21:200" --container abc1
	chooses "21:100" --container abc2
	chooses "20:300 21:300" --container abc1,abc2
	lookback dump file.lbk --branches --unit web | grep -v gap: >by-unit
	lookback dump file.lbk --branches --pid 7 | grep -v gap: | cmp - by-unit
	grep -q server/7 by-unit
}

@test "a name that nothing has is remarked, with those near it" {
	remarks "has no thread named 'sevrer'; did you mean server?" --comm sevrer
	remarks "has no unit 'wen.service'; did you mean web.service?" --unit wen
	remarks "has no unit 'look.service'; did you mean lookbackd.service?" --unit look
	remarks "has no cgroup '/system.slice/web'; did you mean /system.slice/web.service?" --cgroup /system.slice/web
	remarks "has no container 'f'" --container f
	remarks "has no process or thread 99" --pid 99,20
	remarks "has no process or thread 1; did you mean worker/20 [abc100000000], which has that id in its own namespace?" --pid 1
	remarks "ends before --from: times before the trigger are negative" --from 1ms
	remarks "starts after --until" --until -2ms
	run -0 lookback dump file.lbk --branches --container abc2 --until -40us
	[[ $output == "lookback: file.lbk: nothing passes the filters" ]]
	run -0 --separate-stderr lookback dump file.lbk --samples --json --pid 7
	[[ $output && -z $stderr ]]
	lookback show file.lbk --unit lookbackd | grep -x 'no busy samples that the filters let through'
}

@test "an ambiguous container, and a file without cgroups, are refused" {
	run -1 lookback show file.lbk --container abc
	[[ $output == *"'abc' is the start of several containers, such as abc10"*" and abc20"* ]]
	for option in --cgroup --unit --container; do
		run -1 lookback show "$SOURCE_ROOT/tests/data/format-1.lbk" "$option" a
		[[ $output == *"format-1.lbk does not say which cgroups its tasks were in"* ]]
	done
}

@test "a task's service or container stands beside its name" {
	run -0 lookback show file.lbk
	[[ $output == *"before it  server/7 [web.service] until"* && $output == *"worker/20 [abc100000000]  "* ]]
	lookback show file.lbk --json | jq -e '.cpus[1].task | .pid == 20 and .ns_pid == 1 and .ns_tid == 1 and
		(.container | test("^abc10{60}$")) and .unit == "docker-\(.container).scope" and .cgroup == "/system.slice/\(.unit)"'
	lookback tree file.lbk | grep -Fx 'server/7 [web.service]  first on cpu0'
	lookback tree file.lbk --json --unit web | jq -se 'map(select(.type == "thread").task.unit) == ["web.service"]'
	run -0 lookback timeline file.lbk
	grep -x 'A worker x2  *500 us .*cpu2 \[abc100000000\]' <<<"$output"
	grep -x '. worker/21  *100 us .*cpu2 \[abc200000000\]' <<<"$output"
	grep -x '. lookbackd/9 .*cpu0 (the recorder)' <<<"$output"
}

@test "a trim or an export by cgroup names no other task's" {
	lookback trim file.lbk --container abc1 -o part.lbk
	tar -xOf part.lbk journal >records
	grep -qa docker-abc1 records
	run -1 grep -a -e web.service -e lookbackd.service -e docker-abc2 -e server records
	lookback timeline part.lbk --json --container abc1 | jq -e '.tasks | map(.total) == [300000, 200000]'

	export_svg file.lbk --unit web
	grep -q 'shown only: unit web<' picture.svg
	export_slices file.lbk --unit web
	assert_slices 'named("server/7") != []'
	lookback export file.lbk --unit web --format perf -o perf
	run -1 grep -ra -e worker -e docker picture.svg trace.pftrace perf
}

@test "a trim names no cgroup that was first entered after its end" {
	# A trim of a trace would end with the segment.
	"$BUILD/tests/unit/write-incident" sampling cgroups >file.lbk
	tar -xOf file.lbk journal | grep -ca /late
	lookback trim file.lbk --until -50us -o part.lbk
	tar -xOf part.lbk journal >records
	grep -qa web.service records
	run -1 grep -a /late records
}

@test "--from and --until narrow the timeline and the samples" {
	chooses "7:50 21:250" --from -750us --until -350us --comm server,worker
	lookback timeline file.lbk --json --from -90us --until -50us | jq -e '.gaps == [] and
		[.cpus[1].interrupts[].start] == [-80000]'
	lookback show file.lbk --json --from -170us --until -170us | jq -e '.busy_samples == 1'
	lookback show file.lbk --json --until -171us | jq -e '.busy_samples == 0'
	lookback calls file.lbk --samples --json --from -169us | jq -e '.busy_samples == 0'
}

@test "check counts what lies in the chosen time, and the parts add up" {
	local trace=$SOURCE_ROOT/tests/data/format-1.lbk middle
	middle=$(lookback dump "$trace" --branches --json | sed -n 50000p | jq .time)
	{
		lookback check "$trace" --json
		lookback check "$trace" --json --until "${middle}ns"
		lookback check "$trace" --json --from "$((middle + 1))ns"
	} | jq -se 'map([.instructions, .branches, .samples]) | transpose | length == 3 and
		all(.[0] == .[1] + .[2]) and all(.[:2][][]; . > 0)'
	lookback check file.lbk --json --until -100us | jq -e '.gaps == [] and .samples == 1 and
		.cpus[0].trace_window == {from: -180000, until: -100000}'
	run -0 lookback check file.lbk --from -25us
	[[ ${lines[-1]} == "ok: "*" 0 samples, 1 gap, 0 errors, in the chosen time" ]]
}

@test "exports end at --until" {
	lookback export file.lbk --format folded --cpu 2 --from -90us --until -75us -o - | diff - <(
		cat <<-'END'
			worker;[unknown callers];parse 10000
			worker;[unknown callers];parse;asm_sysvec_apic_timer_interrupt 5000
		END
	)
	export_slices file.lbk --cpu 2 --from -90us --until -75us
	assert_slices 'named("parse") | map([.duration, .args.entered_before, .args.unfinished]) == [[15000, true, true]]' \
		'named("asm_sysvec_apic_timer_interrupt") | map([.duration, .args.unfinished]) == [[5000, true]]'
	export_svg file.lbk --from -90us --until -75us
	grep -q 'shown only: from -90 us, until -75 us<' picture.svg
	run -1 grep '>trigger<' picture.svg
}

# spin_in FOLDER: runs hot-loop as process 1 of a namespace of its own, in this cgroup.
spin_in() {
	mkdir -p "$1"
	start_workload bash -c 'echo $$ >"$0/cgroup.procs" && exec unshare --pid --fork --kill-child hot-loop' "$1"
}

# spinners ARG...: the ids of the processes that were sampled as hot-loop.
spinners() {
	lookback dump live.lbk --samples --json "$@" |
		jq -sr 'map(select(.task.comm == "hot-loop").task.pid) | unique | join(" ")'
}

both_were_sampled() {
	lb snapshot -o - >live.lbk && [[ $(spinners --pid "$1,$2") == *' '* ]]
}

@test "each filter tells apart two cgroups that run one program" {
	local root name side path choice
	local -A ids pids
	require_recording
	root=$(findmnt -nt cgroup2 -o TARGET | head -1)
	[[ $root ]] && GROUP=$(mktemp -d "$root/lookback-test-XXXXXX") || cannot_run "no cgroup can be made"
	name=${GROUP##*/}
	start_daemon --set Source=sampling --set Trace=user --set CodeWait=1ms --set SnapshotOnExit=no
	for side in a b; do
		ids[$side]=$(sha256sum <<<"$name$side" | cut -c 1-64)
		spin_in "$GROUP/$name@$side.service/docker-${ids[$side]}.scope"
		pids[$side]=$(pgrep -P "$WORKLOAD_PID")
	done
	wait_until both_were_sampled "${pids[a]}" "${pids[b]}"

	for side in a b; do
		path=/$name/$name@$side.service
		for choice in "--cgroup=$path" "--unit=$name@$side" "--container=${ids[$side]:0:12}"; do
			[[ $(spinners "$choice") == "${pids[$side]}" ]]
		done
		lookback timeline live.lbk --json --cgroup "$path" --comm hot-loop | jq -e --arg id "${ids[$side]}" \
			--argjson pid "${pids[$side]}" '.tasks | map(.task | [.pid, .ns_pid, .container]) == [[$pid, 1, $id]]'
	done
	[[ $(spinners --cgroup "/$name") == *' '* ]]
}
