#!/usr/bin/env bats
# One trace of a stripped program, listed against each kind of good and bad debug file.
load ../lib/vm
load ../lib/symbols

SOURCE=$SOURCE_ROOT/tests/workloads/mangled-names.c

setup() {
	scenario stripped
	RESULTS=$PWD
	cd "$BATS_TEST_TMPDIR" || return
	mkdir symfs
}

# Leaves the listing in the file `listing`, and the warnings in `warnings`.
list() {
	timeout 120 lookback dump "$RESULTS/exit/snapshot.lbk" --instructions --symfs symfs "$@" >listing 2>warnings
}

line_of() {
	grep -nF "$1" "$SOURCE" | cut -d: -f1
}

assert_lines() {
	list
	grep -q " shop::Cart::total+0x.*  # .*/mangled-names.c:$(line_of 'state * 1664525')\$" listing
	grep -q " ledger::Book::settle+0x.*  # .*/mangled-names.c:$(line_of 'return total(')\$" listing
	[[ ! -s warnings ]]
}

# assert_only_lines_lost [WARNING]: names and instructions are those of a sound debug file.
assert_only_lines_lost() {
	list
	[[ $(<warnings) == "${1:+lookback: ignored $(by_build_id): $1}" ]]
	run ! grep -F mangled-names.c listing
	sed 's/  # .*//' listing >bare
	install_debug_file "$PROGRAM"
	list
	sed 's/  # .*//' listing | cmp - bare
}

# rewrite_section NAME COMMAND...: installs a debug file in which that section has passed through COMMAND.
rewrite_section() {
	objcopy --dump-section "$1=section" "$PROGRAM" unused
	"${@:2}" section >rewritten
	install_debug_file "$PROGRAM"
	objcopy --update-section "$1=rewritten" "$(by_build_id)"
}

@test "a stripped program decodes exactly, and with its debug file has demangled names" {
	install_debug_file "$PROGRAM"
	cd "$RESULTS"
	assert_report exit '.gaps == []'
	judge_branches exit --symfs "$BATS_TEST_TMPDIR/symfs" >"$BATS_TEST_TMPDIR/verdict"
	decode exit dump --branches --symfs "$BATS_TEST_TMPDIR/symfs" >"$BATS_TEST_TMPDIR/branches"
	cd "$BATS_TEST_TMPDIR"
	(($(grep -c ' call ledger::report::audit+0x.* => ledger::Book::settle+0x0$' branches) == 1))
	(($(grep -c ' call ledger::Book::settle+0x.* => shop::Cart::total+0x0$' branches) == 1))
}

@test "every instruction has the line that addr2line gives, and text prints each change of line" {
	local total
	install_debug_file "$PROGRAM"
	list --json
	jq -r 'select(.place.symbol == "_ZNK4shop4Cart5totalEj") | "\(.place.offset) \(.source.line)"' listing >ours
	total=$(nm "$PROGRAM" | awk '$3 == "_ZNK4shop4Cart5totalEj" { print $1 }')
	(($(wc -l <ours) > 15))
	while read -r offset line; do
		[[ $(addr2line -e "$PROGRAM" "$(printf %x $((16#$total + offset)))") =~ mangled-names.c:$line( |$) ]]
	done <ours
	list
	sed -n 's/.* shop::Cart::total+0x.*  # .*://p' listing | cmp - <(cut -d' ' -f2 ours | uniq)
}

@test "DWARF 4 and 5 give lines, plain or compressed" {
	local binary compression
	for binary in "$PROGRAM" "$PROGRAM-dwarf4"; do
		for compression in none zlib zlib-gnu; do
			echo "$binary $compression"
			install_debug_file "$binary" "--compress-debug-sections=$compression"
			assert_lines
		done
	done
}

@test "lines need no .debug_aranges, and a supplementary file that is a pipe is not opened" {
	mkfifo fifo
	printf '%s\0%s' "$PWD/fifo" "${PROGRAM_ID:0:20}" >altlink
	install_debug_file "$PROGRAM"
	objcopy --remove-section .debug_aranges --add-section .gnu_debugaltlink=altlink "$(by_build_id)"
	assert_lines
}

@test "a debug file without DWARF costs only the lines" {
	objcopy --strip-debug "$PROGRAM" "$(by_build_id)"
	assert_only_lines_lost
}

@test "cut-off debug sections cost only the lines" {
	rewrite_section .debug_line head -c 40
	assert_only_lines_lost 'its DWARF cannot be read'
	rewrite_section .debug_info head -c 9
	assert_only_lines_lost 'its DWARF cannot be read'
}

@test "garbage in debug sections costs only the lines" {
	local section
	for section in .debug_line .debug_info .debug_abbrev; do
		echo "$section"
		rewrite_section "$section" sha512sum
		assert_only_lines_lost 'its DWARF cannot be read'
	done
}

@test "the debug file of another build gives neither names nor lines" {
	local variant
	list
	mv listing bare
	for variant in rebuilt forged; do
		install_debug_file "$PROGRAM-$variant"
		list
		cmp listing bare
		[[ $(<warnings) == "lookback: ignored $(by_build_id): it "* ]]
	done
}
