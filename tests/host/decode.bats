#!/usr/bin/env bats
# Reading real snapshots of sampled stacks, which any host can take.
# shellcheck disable=SC2154 # run sets stderr

load ../lib/common

HOT_STACK='main > outer_caller > inner_caller > hot_function'
HOSTILE_NAME=$'a\n[000] \e[2J\xff'

# One snapshot serves every test. It is read alone: the programs, the cache and the daemon are gone.
setup_file() {
	require_recording
	cd "$BATS_FILE_TMPDIR" || return
	cp "$BUILD/tests/workloads/hot-loop" hot-loop
	cp hot-loop "$HOSTILE_NAME"
	# On a busy machine, waits would be thinned and the file not complete.
	start_daemon --set Source=sampling --set WaitStacks=no
	start_workload ./hot-loop
	export HOT_PID=$WORKLOAD_PID FILE=$PWD/whole.lbk
	start_workload "./$HOSTILE_NAME"
	export HOSTILE_PID=$WORKLOAD_PID
	wait_until has_run "$HOT_PID"
	wait_until has_run "$HOSTILE_PID"
	lb snapshot --reason "slow request" -o "$FILE"
	stop_workloads
	stop_daemon
	rm -r hot-loop "$HOSTILE_NAME" "$STORE" "$CACHE"
}

teardown_file() {
	stop_workloads
	stop_daemon
}

setup() {
	cd "$BATS_TEST_TMPDIR" || return
}

# Whether a process has had half a second of CPU time in user mode.
has_run() {
	local -a fields
	local stat
	stat=$(<"/proc/$1/stat")
	read -ra fields <<<"${stat##*) }"
	((fields[11] >= $(getconf CLK_TCK) / 2))
}

count_samples() {
	lookback dump --samples --json "$FILE" "$@" | wc -l
}

# frame_of MEMBER: the offset in $FILE of the frame after the one that holds the member's tar header.
frame_of() {
	local offset found=
	while IFS=: read -r offset _; do
		[[ $found ]] && echo "$offset" && return
		[[ $(tail -c "+$((offset + 1))" "$FILE" | zstd -dcq 2>/dev/null | head -c 100 | tr -d '\0') != "$1" ]] ||
			found=yes
	done < <(LC_ALL=C grep -obUaP '\x28\xb5\x2f\xfd' "$FILE" | cut -d: -f1)
	return 1
}

# flip OFFSET: makes flipped.lbk, with one bit changed.
flip() {
	local byte
	cp "$FILE" flipped.lbk
	byte=$(od -An -tu1 -j "$1" -N1 "$FILE")
	printf %b "\\0$(printf %o $((byte ^ 4)))" | dd of=flipped.lbk bs=1 seek="$1" conv=notrunc status=none
}

@test "show names the hot function and its callers" {
	run -0 lookback show "$FILE" --pid "$HOT_PID"
	[[ ${lines[0]} == "$(uname -n) "*" UTC  "*"  sampling" ]]
	[[ ${lines[1]} == "complete: samples "[0-9]* ]]
	[[ $(grep -A1 '^hottest stacks' <<<"$output") == *"%  hot-loop  "*"$HOT_STACK" ]]

	lookback show "$FILE" --json --pid "$HOT_PID" >show.json
	[[ $(jq -r '.hot_stacks[0].stack[:4] | map(.symbol) | reverse | join(" > ")' show.json) == "$HOT_STACK" ]]
	jq -e '.hot_stacks[0].stack[0].object | endswith("/hot-loop")' show.json
	jq -e '.source == "sampling" and .trace_window == null and .sample_window.from < 0' show.json
}

@test "check counts the samples that dump lists" {
	lookback check --json "$FILE" >check.json
	jq -e '.errors == 0 and .gaps == [] and .damage == [] and .instructions == 0 and .branches == 0' check.json
	jq -e --argjson n "$(count_samples)" '.samples == $n and ([.cpus[].samples] | add) == $n' check.json
	run -0 lookback check "$FILE"
	[[ ${lines[-1]} == "ok: 0 instructions, 0 branches, $(count_samples) samples, 0 gaps, 0 errors" ]]
}

@test "dump lists each sample with its named chain" {
	lookback dump --samples --pid "$HOT_PID" "$FILE" >samples
	grep -qE "^\[[0-9]{3}\] -[0-9]+\.[0-9]{9} hot-loop/$HOT_PID$" samples
	[[ $(grep -A3 $'^\t[0-9a-f]* hot_function+' samples | tr -d '\n') =~ \
		hot_function\+0x[0-9a-f]+.[0-9a-f]+\ inner_caller\+0x[0-9a-f]+.[0-9a-f]+\ outer_caller\+ ]]
}

@test "each filter keeps exactly what it names" {
	lookback dump --samples --json "$FILE" >all.json
	expect() {
		local count
		count=$(jq -s "map(select($1)) | length" all.json)
		((count > 0 && count == $(count_samples "${@:2}")))
	}
	local cpu
	cpu=$(jq -s '.[0].cpu' all.json)
	expect ".task.pid == $HOT_PID" --pid "$HOT_PID"
	expect '.task.comm == "hot-loop"' --comm hot-loop
	expect ".cpu == $cpu" --cpu "$cpu"
	expect '.time >= -300000000' --last 300ms
	run -1 lookback check "$FILE" --cpu 8191
	[[ $output == *"holds none of the CPUs"* ]]
}

@test "a name with control characters stays text" {
	lookback dump --samples --pid "$HOSTILE_PID" "$FILE" >text
	grep -qF "a\\x0a[000] \\x1b[2J\\xff/$HOSTILE_PID" text
	lookback show --pid "$HOSTILE_PID" "$FILE" >>text
	grep -qF '%  a\x0a[000] \x1b[2J\xff  ' text
	lookback show --json --pid "$HOSTILE_PID" "$FILE" | tee -a text >show.json
	jq -e '.hot_stacks[0].comm == "a\n[000] \u001b[2J\\xff"' show.json
	run -1 env LC_ALL=C grep -aP '\x1b|\xff|^\[000\] .x1b' text
}

@test "a listing that needs a trace says that there is none" {
	run -1 lookback dump --branches "$FILE"
	[[ $output == *"holds samples only; try --samples"* ]]
}

@test "a closed pipe ends a listing quietly, and a full disk does not" {
	local closed
	exec {closed}> >(:)
	wait $!
	# Other processes may run libraries that have been upgraded since, which brings a warning.
	lookback dump --samples --pid "$HOT_PID" "$FILE" 1>&"$closed" 2>errors
	[[ ! -s errors ]]
	run -1 bash -c "lookback dump --samples --pid $HOT_PID ${FILE@Q} >/dev/full"
	[[ $output == "lookback: cannot write to standard output: No space left on device" ]]
}

@test "a cut-off file is named as such, and what is intact decodes" {
	head -c -20 "$FILE" >cut.lbk
	run -1 --separate-stderr lookback dump --samples cut.lbk
	[[ $stderr == *"cut.lbk: damage: the file is cut off at byte "* ]]
	[[ $output == "$(lookback dump --samples "$FILE")" ]]
	run -1 --separate-stderr lookback show cut.lbk
	[[ ${lines[1]} == "damaged: "* && $output == *"$HOT_STACK"* ]]

	local size part
	size=$(stat -c %s "$FILE")
	for part in 2 3 10 100 1000 10000; do
		head -c $((size / part + 1)) "$FILE" >cut.lbk
		run -1 lookback check cut.lbk
		[[ $output == *"cut off"* ]]
	done
}

@test "a flipped bit costs only the member that it hits" {
	local cpu
	cpu=$(lookback check --json "$FILE" | jq '.cpus | max_by(.samples).cpu')
	flip $(($(frame_of "cpu$cpu/samples") + 40))
	run -1 --separate-stderr lookback check --json flipped.lbk
	jq -e --arg member "cpu$cpu/samples " '.damage | length == 1 and (.[0] | startswith($member))' <<<"$output"
	run -1 --separate-stderr lookback dump --samples --json flipped.lbk
	[[ $stderr == *"damage: cpu$cpu/samples is damaged"* ]]
	[[ $output == "$(lookback dump --samples --json "$FILE" | grep -vF "\"cpu\":$cpu,")" ]]
}

@test "without its journal a file gives addresses and no names" {
	flip $(($(frame_of journal) + 40))
	run -1 --separate-stderr lookback dump --samples --json flipped.lbk
	[[ $stderr == *"damage: journal is damaged"* ]]
	jq -es --argjson n "$(count_samples)" 'length == $n and all(.[].stack[]; .symbol == null)' <<<"$output"
}

@test "a flipped bit anywhere is noticed" {
	local size step
	size=$(stat -c %s "$FILE")
	for step in {0..19}; do
		flip $((size * step / 20 + 30))
		run -1 --separate-stderr lookback show flipped.lbk
		[[ $stderr == *damage* || $stderr == *"not a Lookback snapshot"* ]]
	done
}

@test "a newer format version is named as such" {
	tar -xOf "$FILE" manifest.json | sed -E '0,/("version": ?)2/s//\19/' >data
	truncate -s %512 data
	head -c "$(frame_of manifest.json)" "$FILE" >newer.lbk
	zstd -qc data >>newer.lbk
	run -1 lookback show newer.lbk
	[[ $output == *"format version 9, which is newer than version 2"* ]]
}

@test "without FILE it reads the daemon's newest snapshot" {
	start_daemon --set Source=sampling
	run -1 lb show
	[[ $output == *"has no snapshot yet"* ]]
	lb snapshot --reason first
	local newest
	newest=$(lb snapshot --reason second)
	lb show --json | jq -e --arg file "$newest" '.file == $file and .trigger.reason == "second"'
}

@test "a trimmed process keeps its samples, and another's name and path are gone" {
	lookback trim "$FILE" --pid "$HOSTILE_PID" -o part.lbk
	assert_same <(lookback dump --samples "$FILE" --pid "$HOSTILE_PID") <(lookback dump --samples part.lbk)
	zstd -dc "$FILE" >whole.tar
	zstd -dc part.lbk >part.tar
	grep -qaF /hot-loop whole.tar
	run -1 grep -qaF hot-loop part.tar
	run -0 lookback show part.lbk
	[[ $output == *"trimmed to: the code that ran, some tasks"* ]]
}

@test "perf reads the exported samples of a snapshot without trace" {
	lookback show "$FILE" --comm hot-loop | grep -F "$HOT_STACK"
	run -0 lookback export "$FILE" --format perf -o export
	[[ $output == "lookback: read it with: perf script -i export --symfs export/symfs" ]]
	perf script -i export --symfs export/symfs -F cpu >theirs
	(($(wc -l <theirs) == $(lookback check "$FILE" --json | jq .samples)))
	perf script -i export --symfs export/symfs -F ip,sym --comm hot-loop | awk '{ printf "%s ", $2 }' >stacks
	grep -q 'hot_function inner_caller outer_caller main ' stacks
}
