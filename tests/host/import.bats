#!/usr/bin/env bats
# `lookback import`, on traces that are written out here byte by byte.

load ../lib/common
load ../lib/export

PSB='\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82' PSBEND='\x02\x23'
MODE_64='\x99\x01' TAKEN='\x06' DISABLE='\x01'

# bytes COUNT NUMBER: little-endian, as escapes.
bytes() {
	local i
	for ((i = 0; i < $1; i++)); do
		printf '\\x%02x' $((($2 >> 8 * i) & 0xff))
	done
}

# One run of the code below, from ADDRESS until its system call leaves the trace.
run_at() {
	printf %s "$MODE_64\\x71$(bytes 6 "$1")$TAKEN$DISABLE"
}

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	printf '\xe8\x02\x00\x00\x00\x0f\x05\xc3' >code # call 1f; syscall; 1: ret
}

branches() {
	lookback dump --branches "$1" | awk '{ printf "%s>%s ", $3, $5 }'
}

@test "a trace that stops and starts decodes against bare code, without times or gaps" {
	printf %b "$PSB$PSBEND$(run_at 0x5000)$(run_at 0xffff800000009000)" >trace
	cp code 'kernel@code'
	lookback import --pt trace --cpu-model 6/0x55/7 --raw code@0x5000 --raw kernel@code@ffff800000009000 -o out.lbk
	rm trace code kernel@code
	local k=ffff80000000900
	[[ $(branches out.lbk) == "0>5000 5000>5007 5007>5005 5005>0 0>${k}0 ${k}0>${k}7 ${k}7>${k}5 ${k}5>0 " ]]
	lookback check --json out.lbk | jq -e '.instructions == 6 and .gaps == [] and .cpus[0].trace_window == null'
}

@test "a loop of direct jumps is said to have run an unknown number of times" {
	local listing start
	# 1: nop; jmp 1b; then a loop that halts, and one with a condition.
	printf '\x90\xeb\xfd\xf4\xeb\xfd\x90\x74\xfd' >code
	printf %b "$PSB$PSBEND" >trace
	for start in 0x5000 0x5003 0x5006; do
		printf %b "$MODE_64\\x71$(bytes 6 $start)\\x7d$(bytes 6 $((start + 1)))$DISABLE" >>trace
	done
	# An interrupt whose handler is traced.
	printf %b "$MODE_64\\x71$(bytes 6 0x5000)\\x7d$(bytes 6 0x5000)\\x6d$(bytes 6 0x5006)" >>trace
	lookback import --pt trace --cpu-model 6/85/7 --raw code@0x5000 -o out.lbk
	for listing in --branches --instructions; do
		lookback dump $listing out.lbk | grep loop: |
			diff - <(printf '[000] ? 500%d => 0  loop: an unknown number of rounds, at [code]+0x%d\n' 1 1 0 0)
		lookback dump $listing --json out.lbk | jq -es 'map(select(.type == "loop").place.address) == ["0x5001", "0x5000"]'
	done
}

@test "identical files are each shown under their own name" {
	local name
	printf '%s\n' '.globl _start' '.type _start, @function' '_start: call leaf; syscall' \
		'.type leaf, @function' 'leaf: ret' >program.s
	cc -nostdlib -shared -o first program.s
	cp first second
	cp code copy
	start=0x$(nm first | awk '$3 == "_start" { print $1 }')
	printf %b "$PSB$PSBEND$(run_at $((0x100000 + start)))$(run_at $((0x200000 + start)))" >trace
	printf %b "$(run_at 0x5000)$(run_at 0x9000)" >>trace
	lookback import --pt trace --cpu-model 6/85/7 --elf first@0x100000 --elf second@0x200000 \
		--raw code@0x5000 --raw copy@0x9000 -o out.lbk
	lookback calls --json out.lbk >table
	jq -e '[.functions[] | select(.function == "leaf") | [.object, .calls]] | sort == [["first", 1], ["second", 1]]' table
	for name in code copy; do
		jq -e --arg name $name 'any(.functions[]; .function == "[\($name)]+0x7" and .object == $name and .calls == 1)' table
	done
	lookback calls --json out.lbk leaf | jq -e '.calls == 2'
}

@test "an ELF file lies where it was linked, or at BASE, and gives its names" {
	printf '%s\n' '.globl _start' '.type _start, @function' '_start: call leaf; syscall' \
		'.type leaf, @function' 'leaf: ret' >program.s
	cc -nostdlib -static -o fixed program.s
	cc -nostdlib -shared -o moved program.s
	printf %b "$PSB$PSBEND$(run_at "0x$(nm fixed | awk '$3 == "_start" { print $1 }')")" >trace
	printf %b "$(run_at $((0x7f0000000000 + 0x$(nm moved | awk '$3 == "_start" { print $1 }'))))" >>trace
	lookback import --pt trace --cpu-model 6/85/7 --elf fixed --elf moved@0x7f0000000000 -o - >out.lbk
	lookback dump --branches --json out.lbk |
		jq -es '[.[] | select(.kind == "call").to | [.object, .symbol]] == [["fixed", "leaf"], ["moved", "leaf"]]'
}

@test "TSC packets date the trace, in ticks unless their rate is given" {
	printf %b "$PSB\\x19$(bytes 7 1000)$PSBEND$(run_at 0x5000)\\x19$(bytes 7 1700)$(run_at 0x5000)" >trace
	lookback import --pt trace --cpu-model 6/85/7 --tsc-mhz 2000 --raw code@5000 -o out.lbk
	lookback dump --branches --json out.lbk | jq -es '[.[] | select(.kind == "call").time] == [-350, 0]'
	lookback import --pt trace --cpu-model 6/85/7 --raw code@5000 -o out.lbk
	lookback dump --branches --json out.lbk | jq -es '[.[] | select(.kind == "call").time] == [-700, 0]'
	lookback check --json out.lbk | jq -e '.warnings[0] | test("--tsc-mhz.*each tick is shown as a nanosecond")'
	run -2 lookback import --pt trace --cpu-model 6/85/7 --tsc-mhz 3 -o out.lbk
}

@test "without TSC packets, calls have no duration" {
	printf %b "$PSB$PSBEND$(run_at 0x5000)$(run_at 0x5000)" >trace
	lookback import --pt trace --cpu-model 6/85/7 --raw code@5000 -o out.lbk
	lookback calls --json out.lbk | jq -e '.functions | length > 0 and all(.self == null and .total == null)'
	lookback calls --json out.lbk '[code]+0x7' | jq -e '.calls == 2 and .max == null and .slowest == null'
	[[ $(lookback calls out.lbk && lookback calls out.lbk '[code]+0x7') != *'0 ns'* ]]
}

@test "perfetto marks the call whose callees are too deep for it" {
	local turns
	printf '\x74\x05\xe8\xf9\xff\xff\xff\x0f\x05' >code # 0: jz 1f; call 0b; 1: syscall
	turns=$(printf '\\x80%.0s' {1..100})
	printf %b "$PSB\\x19$(bytes 7 1000)$PSBEND$MODE_64\\x71$(bytes 6 0x5000)$turns\\x19$(bytes 7 2000)$TAKEN$DISABLE" >trace
	lookback import --pt trace --cpu-model 6/85/7 --tsc-mhz 1000 --raw code@5000 -o out.lbk
	export_slices out.lbk
	assert_slices 'map(select(.args.callees_left_out).depth) == [499]'
}

@test "an import replaces an earlier one, which no other command does" {
	printf %b "$PSB$PSBEND$(run_at 0x5000)" >trace
	lookback import --pt trace --cpu-model 6/85/7 -o out.lbk
	lookback import --pt trace --cpu-model 6/85/7 --raw code@5000 -o out.lbk
	run -1 lookback export "$SOURCE_ROOT/tests/data/format-1.lbk" --format folded -o out.lbk
	lookback check --json out.lbk | jq -e '.instructions == 3'
}

# pip NR: 1 in a guest.
pip() {
	printf %s "\\x02\\x43$(bytes 6 $((0x100 | $1)))"
}

@test "a hypervisor's trace of its guest decodes with the guest's code, and a host's trace leaves its guest out" {
	printf %b "$PSB$(pip 1)$PSBEND$(run_at 0x5000)" >guest
	printf %b "$PSB$(pip 1)$PSBEND$(run_at 0x5000)$(pip 0)$(run_at 0x5000)" >host
	lookback import --pt guest --cpu-model 6/85/7 --raw code@5000 -o guest.lbk
	lookback import --pt host --cpu-model 6/85/7 --raw code@5000 -o host.lbk
	lookback check --json guest.lbk | jq -e '.instructions == 3 and .gaps == []'
	lookback check --json host.lbk | jq -e '.instructions == 3 and [.gaps[].cause] == ["guest"]'
}

@test "a guest's trace stays one when its exits name the host, and none of the host's code is traced" {
	local in_guest
	in_guest=$(pip 1)$(run_at 0x5000)
	printf %b "$PSB$(pip 0)$PSBEND$in_guest$(pip 0)$PSB$PSBEND$in_guest" >trace
	lookback import --pt trace --cpu-model 6/85/7 --raw code@5000 -o out.lbk
	lookback check --json out.lbk | jq -e '.instructions == 6 and .gaps == []'
}

@test "a host's trace that ends in a guest ends at the host's time" {
	printf %b "$PSB\\x19$(bytes 7 1000)$(pip 0)$PSBEND$(run_at 0x5000)\\x19$(bytes 7 1700)$(run_at 0x5000)" >trace
	for _ in 1 2 3; do
		printf %b "$PSB\\x19$(bytes 7 900000000)$(pip 1)$PSBEND$(run_at 0x5000)" >>trace
	done
	lookback import --pt trace --cpu-model 6/85/7 --tsc-mhz 1000 --raw code@5000 -o out.lbk
	lookback check --json out.lbk | jq -e '.cpus[0].trace_window == {from: -700, until: 0}'
}

# calls_of_interrupted_work PIP BASE: its one call is interrupted before each of its four instructions.
calls_of_interrupted_work() {
	local at
	printf '%s\n' '.globl _start' '.type _start, @function' '_start: call work; syscall' \
		'.type work, @function' 'work: nop; nop; nop; ret' '.size work, 4' >program.s
	cc -nostdlib -static -Wl,-Ttext="$2" -o program program.s
	printf %b "$PSB\\x19$(bytes 7 1000)$1$PSBEND$MODE_64\\x71$(bytes 6 "$2")" >trace
	for at in 7 8 9 10; do
		printf %b "\\x7d$(bytes 6 $(($2 + at)))$DISABLE\\x19$(bytes 7 $((1000 * at)))\\x71$(bytes 6 $(($2 + at)))" >>trace
	done
	printf %b "\\x6d$(bytes 6 $(($2 + 5)))$DISABLE" >>trace
	lookback import --pt trace --cpu-model 6/85/7 --elf program -o out.lbk
	lookback calls out.lbk | awk '$NF == "work" { print $(NF - 1) }'
}

@test "a call that is interrupted stays one call, in user code and in a guest's kernel" {
	[[ $(calls_of_interrupted_work '' 0x401000) == 1 ]]
	[[ $(calls_of_interrupted_work "$(pip 1)" 0xffffffff81001000) == 1 ]]
}

# refuses STATUS MESSAGE ARG...
refuses() {
	local said status=0
	said=$(lookback import "${@:3}" 2>&1) || status=$?
	[[ $status == "$1" && $said == "lookback: $2"* && ! -e out.lbk ]]
}

@test "bad input is refused with its cause" {
	local good=(--pt trace --cpu-model 6/85/7)
	printf %b "$PSB$PSBEND" >trace
	refuses 2 "import needs --pt, --cpu-model and -o" "${good[@]}"
	refuses 2 "--cpu-model takes family/model/stepping" --pt trace --cpu-model 6/850/7 -o out.lbk
	refuses 2 "--raw takes FILE@ADDRESS" "${good[@]}" --raw code -o out.lbk
	refuses 1 "code: it has no PSB packet" --pt code --cpu-model 6/85/7 -o out.lbk
	refuses 1 "code: not an ELF file" "${good[@]}" --elf code -o out.lbk
	refuses 1 "code: it does not fit at that address" "${good[@]}" --raw code@ffffffffffffffff -o out.lbk
	refuses 1 "absent: No such file" "${good[@]}" --elf absent -o out.lbk
	truncate -s 5G large
	refuses 1 "large: it is over the limit of 4 GiB" --pt large --cpu-model 6/85/7 -o out.lbk
	run -1 lookback import "${good[@]}" -o trace
	[[ $(stat -c %s trace) == 18 ]]
}
