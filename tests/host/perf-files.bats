#!/usr/bin/env bats
# Sampled recordings that stock perf makes here, and where their code is taken from.

load ../lib/common

setup() {
	require_recording
	command -v perf >/dev/null || cannot_run "perf is not installed"
	cd "$BATS_TEST_TMPDIR" || return
	export HOME=$PWD/home
	mkdir home
	PROGRAM=$PWD/$'a b\e[1m'
	cp "$(command -v mixed-work)" "$PROGRAM"
}

# Every page fault is a sample, so there are some however fast the machine is.
record() {
	perf record -q -e page-faults:u -c 1 "$@" -- "$PROGRAM" 200
}

# names FILE [ARG...]: whether a sample in the program has its function's name.
names() {
	lookback dump --samples --json "$@" >samples.json || return 2
	jq -es 'any(.[].stack[0]; .symbol // "" | test("touch_new_page"))' samples.json
}

assert_warns() {
	lookback check --json "${@:2}" | jq -e --arg text "$1" 'any(.warnings[]; contains($text))'
}

@test "files, pipes and directories, compressed or not, give the samples that perf finds" {
	local file
	record -N -g -o plain
	record -N -z -o packed
	record -N -o - >piped
	record -N --threads -o threads
	record -N -e cpu-clock/call-graph=dwarf/u --sample-cpu -o mixed
	for file in plain packed piped threads mixed; do
		diff <(perf script -i "$file" -G -F tid,ip | awk '{ print $1, "0x" $2 }' | sort) \
			<(lookback dump --samples --json "$file" | jq -r '"\(.task.tid) \(.stack[0].address)"' | sort)
		names "$file" --symfs /
	done
	run -0 lookback dump --samples plain
	[[ $output == *' a b\x1b[1m/'* && $output != *$'\e'* ]]
}

@test "a binary is used only if its build id is the recorded one, wherever it is found" {
	record -o data
	record -N --buildid-mmap -o in-maps
	mkdir -p "root$PWD"
	mv "$PROGRAM" "root$PWD"
	cp "$(command -v hot-loop)" "$PROGRAM"
	names data
	rm -r home/.debug
	names data --symfs root
	names in-maps --symfs root
	[[ $(lookback check --json --symfs root in-maps) != *unchecked* ]]
	run -1 names in-maps
	run -1 names data
	assert_warns "the build id is not the recorded one" data
	rm "$PROGRAM"
	mkfifo "$PROGRAM"
	run -1 names data
}

@test "without a build id, only the same unchanged file is used, or one under --symfs with a warning" {
	record -N -B -o data
	# On these, the kernel's records and stat(2) may give different devices.
	[[ $(stat -f -c %T .) =~ overlay|btrfs ]] || names data
	mkdir -p "root$PWD"
	cp "$PROGRAM" "root$PWD"
	cp "$(command -v hot-loop)" "$PROGRAM"
	touch -d '1 minute ago' data
	run -1 names data
	assert_warns "for want of a recorded build id or inode" data
	run -0 names data --symfs root
	[[ $output == "lookback: taken from --symfs unchecked"* ]]
}

@test "a cut-off file gives what is intact, and says so" {
	local whole start size
	record -N -o data
	whole=$(lookback check --json data | jq .samples)
	read -r start size < <(od -An -t u8 -j 40 -N 16 data)
	head -c $((start + size - 200)) data >short
	run -1 --separate-stderr lookback check --json short
	jq -e --argjson whole "$whole" '.samples > $whole - 8 and .samples < $whole' <<<"$output"
	# shellcheck disable=SC2154 # run sets stderr
	[[ $stderr == "lookback: short: damage: the file is cut off at byte "* ]]

	head -c 60 data >short
	run -1 lookback check short
	[[ $output == "lookback: short: the file is cut off before the end of its perf.data header" ]]
	run -1 lookback check home
	[[ $output == "lookback: home: not a regular file, nor a directory that perf wrote" ]]
}

@test "of several events, the clock alone has weight, and each sample that of its period" {
	record -N -e cpu-clock/period=100000/u -o mixed
	assert_warns "times and shares are of cpu-clock alone" mixed
	local ticks
	ticks=$(perf script -i mixed -F event | grep -c cpu-clock)
	lookback calls --json --top 10000 mixed |
		jq -e --argjson n "$ticks" '.busy_samples == $n and ([.functions[].self_estimate] | add) == $n * 100000'
}

# lose_records exec|stay [PERF_ARG...]: the shell `first` stops perf, and overflows the ring with the page faults of
# forks. Then it, or a shell `second` that it executes, lets perf go on, and forks until perf has written twice.
lose_records() {
	cp "$BASH" first
	cp "$BASH" second
	cat >script <<-'EOF'
		if [[ $1 != executed ]]; then
			kill -STOP $PPID
			until read -r _ _ state _ <"/proc/$PPID/stat" && [[ $state == T ]]; do :; done
			for _ in {1..100}; do (:); done
			[[ $1 == stay ]] || exec ./second script executed
		fi
		kill -CONT $PPID
		for _ in 1 2; do
			size=$(stat -c %s data)
			until (($(stat -c %s data) > size)); do :; done
		done
	EOF
	taskset -c "$(cut -d ' ' -f 39 /proc/self/stat)" \
		perf record -q -m 16 -e page-faults:u -c 1 -o data "${@:2}" -- ./first script "$1"
	assert_warns "perf lost" data
	lookback dump --samples --json data | jq -s '.[0].task.pid as $pid | map(select(.task.pid == $pid))' >samples.json
}

@test "lost records cost a program no name, and one whose exec they hide gets no wrong one" {
	[[ $(</proc/sys/kernel/randomize_va_space) != 0 ]] || cannot_run "addresses are not randomised"
	lose_records stay
	jq -e '.[-100:] | all(.task.comm == "first") and any(.stack[0].symbol)' samples.json
	lose_records exec --sample-cpu
	jq -e '.[50].task.comm == "first" and .[-1].task.comm != "first"' samples.json
}
