#!/usr/bin/env bats
# Every way in which debug data and sources can be stored, or be wrong, on a trace that is written by hand.
load ../lib/common

# The program calls `check` three times. Only the third call takes the branch in the inlined function.
write_program() {
	cat >program.c <<-'C'
		volatile int count, inputs[3]; void first(void) { count = 0; }
		static inline int is_odd(int input)
		{
			if (__builtin_expect(input, 0)) {
				count = 1;
				return -22;
			}
			return 0;
		}
		__attribute__((noinline)) int check(int input)
		{
			return is_odd(input);
		}
		void _start(void)
		{
			count = check(inputs[0]);
			count = check(inputs[1]);
			count = check(inputs[2]);
			__builtin_trap();
		}
	C
}

# build COMPILER [FLAG...]
build() {
	"$1" -O2 -g -fcf-protection=none -nostdlib -static -Wl,--build-id "${@:2}" program.c -o program
}

# address_of PATTERN: that of the first such line of the disassembly.
address_of() {
	objdump -d program | awk -v pattern="$1" '$0 ~ pattern { sub(/:/, "", $1); print "0x" $1; exit }'
}

# packet BYTE ADDRESS
packet() {
	local shift
	printf '\\x%s' "$1"
	for shift in 0 8 16 24 32 40; do
		printf '\\x%02x' $(($2 >> shift & 255))
	done
}

# import_trace [PACKETS]: each call's condition and return, and then the trap. The packets come before those.
import_trace() {
	local psb start
	psb=$(printf '\\x02\\x82%.0s' {1..8})
	start="$psb\\x99\\x01$(packet 7d "$(address_of '<_start>:')")\\x02\\x23"
	printf '%b' "${1:+$start$1}$start\\xae$(packet 7d "$(address_of ud2)")\\x01" >trace.pt
	rm -f trace.lbk
	lookback import --pt trace.pt --cpu-model 6/85/4 --elf "$PWD/program" -o trace.lbk
}

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	[[ $(uname -m) == x86_64 ]] || cannot_run "it builds x86 code"
	unset DEBUGINFOD_URLS
	write_program
}

ask() {
	timeout 60 lookback "$1" trace.lbk "${@:2}" >answer 2>warnings </dev/null
	cat answer warnings
}

assert_lines() {
	ask lines check "$@"
	grep -Fx 'check > is_odd (inlined)  program.c, from line 12' answer
	grep -E '^\* +4  if \(__builtin_expect.* to line [56] +only in this call$' answer
	[[ ! -s warnings ]]
}

assert_no_lines() {
	ask lines check
	grep -E '^\* \+0x[0-9a-f]+ +taken +only in this call$' answer
}

@test "DWARF 4 and 5, zlib and zstd, and split DWARF" {
	local flags
	for flags in 'gcc -gdwarf-4' 'gcc -gdwarf-5' 'gcc -gz=zlib' 'gcc -gz=zlib-gnu' 'gcc -Wl,--compress-debug-sections=zstd' \
		'gcc -gsplit-dwarf' 'gcc -gdwarf-4 -gsplit-dwarf' 'clang -gdwarf-4' 'clang -gdwarf-5'; do
		echo "with $flags"
		# shellcheck disable=SC2086 # several words
		build $flags
		import_trace
		assert_lines
	done
}

@test "a .dwo file that is missing, or a pipe, costs only the inlined frames" {
	local dwo
	build gcc -gsplit-dwarf
	import_trace
	dwo=$(echo ./*.dwo)
	rm "$dwo"
	for _ in missing pipe; do
		ask lines check
		grep -E '^\* +4 .* only in this call$' answer
		run -1 grep inlined answer
		[[ -e $dwo ]] || mkfifo "$dwo"
	done
}

@test "a debug link leads to a file of any name, and only to one of this build" {
	build gcc
	mkdir .debug
	objcopy --only-keep-debug program .debug/elsewhere.sym
	objcopy --strip-debug --add-gnu-debuglink=.debug/elsewhere.sym program
	import_trace
	assert_lines
	gcc -O1 -g -nostdlib -static -Wl,--build-id program.c -o .debug/elsewhere.sym
	assert_no_lines
	grep 'elsewhere.sym: it is of another build' warnings
}

@test "what dwz has moved is found, and taken only from the file that it made" {
	build gcc
	cp program twin
	dwz -m shared.debug -r program twin
	import_trace
	assert_lines
	cp twin shared.debug
	ask lines check
	grep -E '^\* +4 .* only in this call$' answer
	run -1 grep is_odd answer
	grep 'lacks some names without shared.debug' warnings
}

@test "debuginfod gives debug files and sources" {
	local folder
	build gcc
	folder=server/buildid/$(readelf -n program | sed -n 's/.*Build ID: //p')
	mkdir -p "$folder/source$PWD"
	cp program "$folder/debuginfo"
	# Versions of libdebuginfod differ in whether they escape the path.
	cp program.c "$folder/source$PWD"
	import_trace
	rm program program.c
	assert_no_lines
	DEBUGINFOD_URLS=file://$PWD/server DEBUGINFOD_CACHE_PATH=$PWD/cache assert_lines
}

@test "a source that has changed is not shown" {
	build gcc
	import_trace
	mkdir tree
	cp program.c tree
	sed -i 's/input, 0/input, 1/' program.c
	touch -d 'next hour' program.c tree/program.c
	ask lines check
	run -1 grep builtin answer
	grep 'program.c: it is newer than the program' warnings
	assert_lines --source tree
	# Its lines have moved, whatever its age or the user's word.
	sed -i '1i /* a new line */' tree/program.c
	ask lines check --source tree
	run -1 grep -E '[{;]' answer
}

@test "with a checksum, that alone decides" {
	build clang -gdwarf-5
	import_trace
	touch -d 'next hour' program.c
	assert_lines
	sed -i 's/input, 0/input, 1/' program.c
	touch -d 'last hour' program.c
	ask lines check --source .
	run -1 grep builtin answer
	grep 'program.c: it is not the version that was compiled' warnings
}

@test "the text of a source stays text" {
	sed -i '4s|$| /* \x1b[2J */|' program.c
	build gcc
	import_trace
	ask diff --call check@3
	grep -F '/* \x1b[2J */' answer
	ask lines check --json
	run -1 grep $'\e' answer
}

@test "diff names the constant, in a register or on the stack" {
	build gcc
	import_trace
	ask diff --call check@3 --json
	jq -e '.partings | length == 1 and (.[0] | .source.line == 4 and .sides[0].error.name == "EINVAL" and .sides[1].error == null)' answer
	ask diff --call check@1 --call check@2
	grep -E '^the same for [0-9]+ instructions, to the end$' answer
	run -1 lookback diff trace.lbk --call check@3 --call check@last
	[[ $output == *'are the same call' ]]
	run -2 lookback diff trace.lbk --call check@3 --call _start@1
	run -2 lookback tree trace.lbk --call check@3 --call check@1
	run -2 lookback lines trace.lbk
}

@test "debug sections that are cut off or garbled cost only the lines" {
	local section seed
	build gcc
	import_trace
	mv program sound
	for section in info abbrev line line_str str rnglists; do
		objcopy --dump-section ".debug_$section=bytes" sound /dev/null
		for seed in 0 1 4; do
			python3 - "$seed" <<-'PYTHON'
				import random, sys
				chance, data = random.Random(sys.argv[1]), bytearray(open("bytes", "rb").read())
				for _ in range(int(sys.argv[1])):
				    data[chance.randrange(len(data))] = chance.randrange(256)
				open("damaged", "wb").write(data if int(sys.argv[1]) else data[:len(data) // 2])
			PYTHON
			objcopy --update-section ".debug_$section=damaged" sound program
			ask lines check --json
			jq -e '.call.call == "check@3" and .calls == 3' answer
			ask tree --inlined
			(($(grep -c ' check$' answer) == 3))
		done
	done
}

# shellcheck disable=SC2016 # gdb's variable
@test "in gdb a gap stops a step and says so, and the next crosses it" {
	build gcc
	# The first call, and then an overflow.
	import_trace '\x0a\x02\xf3'
	ask gdb -- -nx -batch -ex 'reverse-stepi 1000' -ex 'info symbol $pc' -ex reverse-stepi -ex continue -ex reverse-continue
	grep 'The trace has a gap here (overflow)' answer warnings
	grep -x '_start in section .text' answer
	(($(cat answer warnings | grep -c '^Crossed 1 gap in the trace') == 3))
	LOOKBACK_GDB=no-such-gdb run -1 lookback gdb trace.lbk
	[[ $output == *'cannot run no-such-gdb'* ]]
}
