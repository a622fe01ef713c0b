#!/usr/bin/env bats
# Width, colour and the pager, under a pseudo-terminal.

load ../lib/common

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	"$BUILD/tests/unit/write-incident" intel_pt >file.lbk
	NO_COLOR='' lookback show file.lbk >plain
	unset PAGER LESS LESSSECURE SUDO_UID COLUMNS
	export NO_COLOR=1 TERM=xterm SHELL=/bin/sh
	mkdir bin
	# shellcheck disable=SC2016 # for the pager to expand
	printf '%s\n' '#!/bin/sh' 'echo "less $* secure=$LESSSECURE"; exec cat' >bin/less
	chmod +x bin/less
	PATH=$PWD/bin:$PATH
}

# on_terminal COMMAND: prints what it showed in a window of 200 columns, and returns its status.
on_terminal() (
	set -o pipefail
	script --quiet --return --command "stty cols 200; $1" /dev/null </dev/null | tr -d '\r'
)

@test "a file or a pipe gets no cut, no colour and no pager" {
	COLUMNS=30 PAGER='echo paged' lookback show file.lbk | cmp - plain
	NO_COLOR='' on_terminal 'COLUMNS=30 lookback show file.lbk | cat' | cmp - plain
	run -1 grep -F $'\e' plain
}

@test "colour goes with NO_COLOR, and the pager too with TERM=dumb" {
	NO_COLOR='' on_terminal 'lookback show file.lbk --no-pager' >coloured
	grep -F $'\e[33mincomplete\e[0m' coloured
	sed 's/\x1b\[[0-9]*m//g' coloured | cmp - plain
	on_terminal 'lookback show file.lbk --no-pager' | cmp - plain
	NO_COLOR='' TERM=dumb on_terminal 'lookback show file.lbk' | cmp - plain
}

@test "stacks and charts fit the window, or COLUMNS" {
	TERM=dumb on_terminal 'stty cols 60; lookback show file.lbk' >window
	TERM=dumb COLUMNS=60 on_terminal 'lookback show file.lbk' | cmp - window
	grep -Fx '      ~_start > ... > parse > asm_sysvec_reschedule_ipi' window
	(($(sed -n '/^cpu0/,$p' window | wc -L) <= 60))
	TERM=dumb COLUMNS=60 on_terminal 'lookback timeline file.lbk' | grep -v '^gap: ' >chart
	(($(wc -L <chart) == 60))
}

@test "the pager is PAGER, else less" {
	on_terminal 'lookback show file.lbk' | cmp - <(echo 'less -FRX secure=' | cat - plain)
	PAGER="sed 's/^/> /'" on_terminal 'lookback show file.lbk' | cmp - <(sed 's/^/> /' plain)
	PAGER='' on_terminal 'lookback show file.lbk' | cmp - plain
}

@test "a missing pager loses no output" {
	on_terminal "PATH=/nowhere '$(command -v lookback)' show file.lbk" | cmp - plain
	PAGER=no-such-pager on_terminal 'lookback show file.lbk 2>errors' | cmp - plain
	grep no-such-pager errors
}

@test "through sudo the pager is less, in its secure mode" {
	SUDO_UID=1000 LESSSECURE=0 PAGER='echo chosen' run -0 on_terminal 'lookback show file.lbk'
	[[ ${lines[0]} == "less -FRX secure=1" && $output != *chosen* ]]
}

@test "leaving the pager early is no failure" {
	PAGER='head -n 1' run -0 on_terminal "lookback dump --instructions --json '$BATS_TEST_DIRNAME/../data/format-1.lbk'"
	((${#lines[@]} == 1))
}

@test "damage is reported after the pager, and a failure starts none" {
	head -c -8 file.lbk >cut.lbk
	PAGER='cat >/dev/null; echo left' run -1 on_terminal 'lookback show cut.lbk'
	[[ ${lines[0]} == left && ${lines[1]} == "lookback: cut.lbk: damage: "* ]]
	run -1 on_terminal 'lookback show missing.lbk'
	[[ $output == "lookback: missing.lbk: No such file or directory" ]]
}
