#!/usr/bin/env bats
# The command line of lookback, and files that are no snapshots. None of this needs a daemon.

load ../lib/common

# refuses MESSAGE ARG...
refuses() {
	run -2 --separate-stderr lookback "${@:2}"
	[[ -z $output ]]
	# shellcheck disable=SC2154 # run sets stderr
	[[ $stderr == "lookback: $1"*"--help'." ]]
}

# rejects FILE MESSAGE
rejects() {
	local view
	for view in show check "dump --samples"; do
		# shellcheck disable=SC2086 # a view may be two words
		run -1 --separate-stderr lookback $view -- "$1"
		[[ -z $output && $stderr == "lookback: $1: "*"$2"* ]]
	done
}

@test "wrong usage exits 2 and says what is wrong" {
	refuses "no command given"
	refuses "unknown command 'shwo'" shwo
	refuses "unknown option '--js'" check --js
	refuses "status does not take --cpu" --cpu 0 status
	refuses "check does not take --pid" check --pid 1
	refuses "unexpected argument 'b'" show a b
	refuses "unexpected argument 'a'" list a
	refuses "fetch needs a NAME" fetch
	refuses "dump needs exactly one of --branches, --instructions, --samples, --packets" dump
	refuses "dump needs exactly one of" dump --branches --samples
	refuses "--packets does not go with" dump --packets --json
	refuses "--packets does not go with --by-time" dump --packets --by-time
	refuses "--json takes no value" show --json=yes
	refuses "--pid needs a value" show --pid
	refuses "--pid is given twice" show --pid 1 --pid 2
}

@test "an option that would have no effect is refused" {
	refuses "--recorder has no effect with --samples" tree --samples --recorder
	refuses "--recorder has no effect with --waits" calls --waits --recorder
	refuses "--samples has no effect with --waits" calls --waits --samples
	refuses "--packets does not go with" dump --packets --unit web
	refuses "--last starts later than --until" show --last 1ms --until -2ms
	refuses "recover takes one --pid" recover vmcore -o out --pid 1,2
}

@test "a bad value names the option and what it takes" {
	refuses "--cpu takes a list of CPUs such as 0-3,8, not '3-1'" show --cpu 3-1
	refuses "--pid takes a process or thread id, or a list such as 12,34, not '-1'" show --pid -1
	refuses "--pid takes a process or thread id" show --pid 1,
	refuses "--cgroup takes a list of paths" show --cgroup /a,,/b
	refuses "--unit takes a list of units" show --unit ''
	refuses "--container takes a list" show --container abc,
	refuses "--last takes a time such as 200us, 5ms or 2s, not '5'" show --last=5
	refuses "--threads takes a number from 1 to 1024, not '0'" check --threads 0
	refuses "--decoder takes native or libipt, not 'a\\x1bb'" check --decoder $'a\eb'
	refuses "--size takes a size" snapshot --size much
}

@test "every command has help, and the manual has every command and option" {
	local manual=$SOURCE_ROOT/docs/commands.md command option
	local -a commands
	mapfile -t commands < <(lookback --help | sed -n 's/^  \([a-z]\+\) .*/\1/p')
	((${#commands[@]} >= 8))
	for command in "${commands[@]}"; do
		run -0 lookback "$command" --help
		[[ ${lines[0]} == "Usage: lookback $command "* ]]
		grep -qx "### $command" "$manual"
		while read -r option; do
			grep -qF -- "\`$option" "$manual"
		done < <(grep -oE -- '--[a-z-]+' <<<"$output")
	done
	run -0 lookback --version
	[[ $output =~ ^lookback\ [0-9]+\.[0-9]+\.[0-9]+$ ]]
}

@test "a failed write is a failure" {
	run -1 bash -c 'lookback --help >/dev/full'
	[[ $output == "lookback: cannot write to standard output: No space left on device" ]]
}

@test "an empty, foreign or absent file gets a clear error" {
	cd "$BATS_TEST_TMPDIR"
	: >empty
	rejects empty "empty"
	rejects "$BUILD/lookback" "not a Lookback snapshot"
	tar --zstd -cf other.tar.zst empty
	rejects other.tar.zst "not a Lookback snapshot"
	rejects --absent "No such file or directory"
	mkfifo fifo
	rejects fifo "not a regular file"
}
