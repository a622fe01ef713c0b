#!/usr/bin/env bats
# The control API, through curl and through the client's commands.

load ../lib/common
load ../lib/control

setup() {
	require_recording
	cd "$BATS_TEST_TMPDIR" || return
	start_daemon
}

# refused STATUS MESSAGE ROUTE [CURL_ARG...]
refused() {
	[[ $(api "${@:3}" -o answer -w '%{http_code}') == "$1" ]]
	[[ $(jq -r .error answer) == *"$2"* ]]
}

@test "curl takes, lists and fetches a snapshot" {
	api /v1/snapshots -X POST >taken
	path=$(jq -r .path taken)
	[[ $(jq .size taken) == $(stat -c %s "$path") ]]
	api "/v1/snapshots/$(jq -r .name taken)" | cmp - "$path"
	tar -xOf "$path" manifest.json | jq -e --arg uid "$UID" '.trigger.detail | test("curl/[0-9]+, uid \($uid)$")'

	api /v1/snapshots -d '{"reason": "slow query", "size": 65536}'
	api /v1/snapshots >listed
	[[ $(jq -c '[.snapshots[].reason]' listed) == '["request","slow_query"]' ]]
	jq -e --slurpfile taken taken '.snapshots[0] | {name, path, size} == $taken[0] and (.time | fromdate) <= now' listed
	api /v1/status | jq -e ".recording and .pid == $DAEMON_PID and .store.files == 2"
}

@test "a bad request gets its cause and a fitting status" {
	refused 404 "no route" /v2/status
	refused 404 "no route" '/v1/snapshots?reason=x' -X POST
	refused 405 "only GET" /v1/status -X POST
	refused 405 "only GET, POST" /v1/snapshots -X PATCH
	refused 400 "not JSON" /v1/snapshots -d reason=x
	refused 400 "JSON object" /v1/snapshots -d '[]'
	refused 400 "reason must be" /v1/snapshots -d '{"reason": 1}'
	refused 400 "size must be" /v1/snapshots -d '{"size": -1}'
	refused 400 'unknown member "why"' /v1/snapshots -d '{"why": "x"}'
	large=$(printf '%020000d' 0)
	[[ $(api /v1/snapshots -d "${large::5000}" -o /dev/null -w '%{http_code}') == 413 ]]
	[[ $(api /v1/status -H "X-Large: $large" -o /dev/null -w '%{http_code}') == 4?? ]]
	[[ -z $(ls -A "$STORE") ]]
}

@test "a peek is a whole snapshot that the store, the counters and the hook never see" {
	stop_daemon
	start_daemon --set MaxFiles=1 --set "ExecOnSnapshot=$(type -P touch) $PWD/hooked"
	taskset -c 0 hot-loop 0.3
	api /v1/peek -X POST -o all.lbk
	api /v1/peek -d '{"cpus": "8000"}' -o none.lbk
	lookback dump all.lbk --samples | grep -q hot_function
	lookback check none.lbk --json | jq -e '.samples == 0'
	api /v1/status | jq -e '[.snapshots.taken, .snapshots.failed, .store.files, .hook.run] == [0, 0, 0, 0]'
	[[ $(lb snapshot) == *-000001-request.lbk ]]
	grep -c 'peek (request from curl/.*): not stored' "$DAEMON_LOG" | grep -x 2
	refused 405 "only POST" /v1/peek
	refused 400 "cpus must be" /v1/peek -d '{"cpus": [0]}'
	refused 400 'unknown member "size"' /v1/peek -d '{"size": 1}'
}

@test "there is one peek at a time" {
	kill -STOP "$DAEMON_PID"
	for n in 1 2; do
		api /v1/peek -X POST -v -o "answer$n" -w '%{http_code}\n' >"status$n" 2>"talk$n" 3>&- &
		clients+=($!)
		wait_until grep -qs '^> POST' "talk$n"
	done
	kill -CONT "$DAEMON_PID"
	wait "${clients[@]}"
	[[ $(sort status[12] | xargs) == '200 503' ]]
	grep -q 'another peek is under way' answer[12]
	[[ $(api /v1/peek -X POST -o /dev/null -w '%{http_code}') == 200 ]]
}

@test "only snapshots in the store are served" {
	name=db1-20200101T000000Z-000001-request.lbk
	echo private | tee "$STORE/notes.txt" "$name"
	ln -s "$PWD/$name" "$STORE/$name"
	for wanted in notes.txt "$name" "../$name"; do
		refused 404 "no snapshot named" "/v1/snapshots/$wanted" --path-as-is
	done
}

@test "the socket is private, is never stolen, and goes with the daemon" {
	[[ $(stat -c %a "$SOCKET") == 660 ]]
	second=(timeout 30 lookbackd "${DAEMON_ARGS[@]}" --set "Store=$STORE.2" --set "Cache=$CACHE.2")
	run -1 "${second[@]}"
	[[ $output == *"$SOCKET: another process serves it"* ]]
	echo mine >plain
	run -1 "${second[@]}" --set "Socket=$PWD/plain"
	[[ $output == *"is no socket"* && $(<plain) == mine ]]
	api /v1/status | jq -e ".pid == $DAEMON_PID"

	stop_daemon
	[[ ! -e $SOCKET ]]
	run -1 lb status
	[[ $output == *"not running"*"$SOCKET"* ]]
}

@test "a client that came while descriptors were out is served afterwards" {
	limit=$(prlimit --pid "$DAEMON_PID" --nofile --noheadings --raw --output SOFT)
	prlimit --pid "$DAEMON_PID" --nofile=3:
	lb status >answer 3>&- &
	wait_until grep -q "cannot accept clients" "$DAEMON_LOG"
	prlimit --pid "$DAEMON_PID" --nofile="$limit":
	wait $!
	grep -q "is recording" answer
}

@test "snapshot, list and fetch agree on the file" {
	path=$(lb snapshot)
	name=${path##*/}
	[[ $(lb list) == *"  $name" ]]
	[[ $(lb status) == *"$STORE: 1 file, "*"$name"* ]]
	[[ $(lb fetch "$name") == "$name" ]]
	cmp "$name" "$path"
	lb fetch "$path" -o - | cmp - "$path"
	mkdir copies
	[[ $(lb fetch "$name" -o copies) == "copies/$name" ]]

	[[ $(lb snapshot -o mine.lbk) == mine.lbk ]]
	cmp mine.lbk "$STORE"/*-000002-*
	lb snapshot -o - >piped.lbk
	cmp piped.lbk "$STORE"/*-000003-*
}

@test "a fetch that fails says why and keeps the file it would replace" {
	mkdir copies
	echo old >copies/file
	run -1 lb fetch db1-20200101T000000Z-000001-request.lbk -o copies/file
	[[ $output == *"no snapshot named"* ]]
	[[ $(ls -A copies) == file && $(<copies/file) == old ]]
	run -1 lb snapshot -o /dev/full
	[[ $output == *"saved $STORE/"*"No space left"* ]]
}

@test "doctor finds the source that the daemon chose, and misses a daemon that has gone" {
	lb doctor --json >report
	[[ $(jq .source report) == $(lb status --json | jq .source) ]]
	jq -e '.checks[] | select(.name == "daemon") | .result == "ok"' report
	stop_daemon
	run -0 lb doctor
	[[ $output == *"lookbackd is not running"*"to mend: start lookbackd"* ]]
}

@test "doctor names a capability that is missing" {
	setpriv --bounding-set -sys_rawio true || cannot_run "cannot drop a capability"
	run setpriv --bounding-set -sys_rawio --inh-caps -sys_rawio lookback --socket "$SOCKET" doctor
	[[ $output =~ limited\ +capabilities\ +this\ user\ lacks[A-Z_\ ]*CAP_SYS_RAWIO ]]
	[[ $output =~ limited\ +kcore ]]
}
