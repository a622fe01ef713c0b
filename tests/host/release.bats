#!/usr/bin/env bats
# The commands, flags, keys, JSON fields and routes that release 1.0.0 documented still work, but for the
# upgrade steps in CHANGELOG.md. Its metrics are tests/data/status.metrics, which gateway.bats holds.
# All of this passes with BUILD set to a build of that release. tests/data/release-1.fields is what json-fields makes of
# its answers, less what depends on the machine.
load ../lib/common
load ../lib/gateway
load ../lib/release
load ../lib/triggers

TRACED=$SOURCE_ROOT/tests/data/format-1.lbk SAMPLED=$SOURCE_ROOT/tests/data/format-1-sampled.lbk
CHOICE='--pid 130 --comm sample-program --last 1s'

setup() {
	cd "$BATS_TEST_TMPDIR" || return
}

teardown() {
	stop_gateways
	stop_daemon
}

# answers LABEL COMMAND...: the command succeeds, and its JSON has the fields that the release's had.
answers() {
	"${@:2}" >answer
	json-fields "$1" <answer >actual
	grep "^$1 " "$SOURCE_ROOT/tests/data/release-1.fields" >expected
	assert_has_lines expected actual
}

@test "the commands that read a file take their flags, all at once" {
	local command common=(--cpu 0-1 --symfs . --threads 2)
	for command in "show $CHOICE" "tree $CHOICE --depth 3 --recorder" "tree $CHOICE --samples" \
		"calls $CHOICE --top 3 --recorder" "calls $CHOICE --samples" "calls $CHOICE --syscalls" "timeline $CHOICE" \
		"check --decoder libipt" "dump $CHOICE --branches --decoder=native" "dump $CHOICE --samples" \
		"dump --instructions --from -34722us --until -1us" "dump --packets" \
		"export $CHOICE --format "{svg,perfetto,folded,'folded --samples'}" -o -"; do
		echo "$command"
		# shellcheck disable=SC2086 # words
		lookback $command "${common[@]}" --no-pager -- "$TRACED" >printed
		[[ -s printed ]]
	done
	lookback calls "$TRACED" leaf | grep '^1000 calls'
	lookback export "$TRACED" --format perf --output exported
	[[ -s exported/data ]]
	# shellcheck disable=SC2086
	lookback trim "$TRACED" $CHOICE "${common[@]}" -o last.lbk
	lookback trim "$TRACED" --from -1s --until -1us --output between.lbk
	lookback check last.lbk
	lookback check between.lbk
}

@test "import and recover take their flags" {
	tar -xOf "$TRACED" cpu1/trace >trace
	lookback import --pt trace --cpu-model 6/0x55/7 --raw trace@0x1000 --elf /bin/true@0x7000000 --output out.lbk
	lookback dump --packets out.lbk | grep -ci psb
	run -1 lookback recover trace --cache . --pid 1 --output recovered.lbk
	[[ $output == *'not a crash dump'* ]]
}

@test "the commands that read a file print their JSON fields" {
	local command
	for command in show tree calls timeline check; do
		answers "$command" lookback "$command" --json "$TRACED"
		answers "sampled-$command" lookback "$command" --json "$SAMPLED"
	done
	answers function lookback calls --json "$TRACED" leaf
	answers sampled-function lookback calls --json "$SAMPLED" leaf
	answers syscalls lookback calls --json --syscalls "$TRACED"
	for command in branches instructions; do
		answers "$command" lookback dump --json "--$command" --from -34722us "$TRACED"
	done
	answers samples lookback dump --json --samples "$TRACED"
}

api() {
	curl -q -sSf --unix-socket "$SOCKET" "http://localhost$1" "${@:2}"
}

write_settings() {
	printf '%s\n' '[Recorder]' Source=sampling Trace=both CPUs=0 CGroup= SampleFrequency=199 Precise=no Unwind=fp \
		StackSize=8K WaitStacks=yes WaitFrequency=2000 RingSize=4M ReturnCompression=yes CycleAccurate=no \
		AddressFilter= Sink= MemoryMax=512M JournalSize=16M MaxFiles=100 MaxUse=4G KeepFree=auto MaxSnapshot=512M \
		SnapshotOnExit=no CacheMax=1G MaxObject=256M CodeWait=10s LogLevel=info ExecOnSnapshot=/bin/true \
		ExecTimeout=5min DefaultTriggers=no \
		'[Trigger crash]' Type=process-crash 'Filter=comm == "incident"' Enabled=yes Delay=0 RateLimitBurst=3 \
		RateLimitInterval=10min MaxFiles=10 MaxUse=512M \
		'[Trigger log]' Type=kernel-log Enabled=no Pattern=never \
		'[Trigger oom]' Type=tracepoint Enabled=no Tracepoint=oom:mark_victim \
		'[Trigger slow]' Type=function Enabled=no Function=main Program=/bin/true SlowerThan=500ms \
		'[Trigger stall]' Type=pressure Enabled=no Resource=io Threshold=1s Window=2s Stall=full CGroup=/sys/fs/cgroup
}

@test "the daemon and the gateway take their keys, and answer on their routes and to their commands" {
	local name command remote
	require_recording
	make_site
	write_settings >lookbackd.conf
	TEST_DIR=$PWD/recorder start_daemon --config "$PWD/lookbackd.conf" --set CodeWait=100ms
	revocation_list ca >ca.crl
	start_gateway recorder/socket --set CRL=ca.crl --set AllowClient=alice --set MetricsClient=scraper \
		--set RequestTimeout=10s --set AnswerTimeout=10min
	wait_until trigger_is crash '.state == "armed"'
	run taskset -c 0 incident crash
	answers cause lookback show --json "$(saved_by crash)"
	answers waits lookback calls --waits --json --socket "$SOCKET"

	answers status api /v1/status
	answers status api /v1/pause -d '{"milliseconds": 60000}'
	answers status api /v1/resume -X POST
	answers snapshot api /v1/snapshots -d '{"reason": "old", "size": 65536}'
	name=$(jq -r .name answer)
	answers list api /v1/snapshots
	api "/v1/snapshots/$name" | cmp - "$STORE/$name"
	https alice /metrics | grep -x 'lookback_up 1'

	answers doctor lb doctor --json
	remote=(--host "$GATEWAY" --cert alice.crt --key alice.key --ca ca.crt --timeout 1min)
	for command in status 'pause --for 1min' resume list 'snapshot --reason old --size 64K --output .'; do
		# shellcheck disable=SC2086 # words
		answers remote lookback $command --json "${remote[@]}"
	done
	lookback fetch "$name" "${remote[@]}" -o - | cmp - "$STORE/$name"
	lb fetch "$name" --output copy.lbk
	cmp copy.lbk "$STORE/$name"
}
