#!/usr/bin/env bats
# lookback --host, curl and Prometheus against three daemons behind gateways, and against a mock that lies.
# shellcheck disable=SC2030,SC2031,SC2154 # each test has its own gateways; run sets stderr

load ../lib/common
load ../lib/gateway

NAME=db1-20200101T000000Z-000001-request.lbk

# It takes five seconds to find its targets, so it runs beside the tests.
start_prometheus() {
	cat >prometheus.yml <<-YAML
		scrape_configs:
		  - job_name: lookback
		    scheme: https
		    scrape_interval: 1s
		    tls_config: {ca_file: ca.crt, cert_file: alice.crt, key_file: alice.key}
		    static_configs: [{targets: ["${FLEET//,/\", \"}"]}]
	YAML
	prometheus --config.file=prometheus.yml --storage.tsdb.path=series --web.listen-address=127.0.0.1:0 \
		>prometheus.log 2>&1 3>&- &
	WORKLOAD_PIDS+=($!)
}

setup_file() {
	local i
	make_site
	export FLEET=
	can-record &>/dev/null || return 0
	for i in 1 2 3; do
		TEST_DIR=$PWD/host$i start_daemon --set Source=sampling --set Trace=user --set MaxObject=256K
		daemons[i]=$DAEMON_PID
		start_gateway "host$i/socket"
		FLEET+=${FLEET:+,}$GATEWAY
	done
	unset DAEMON_PID
	! command -v prometheus || start_prometheus
}

teardown_file() {
	local i status=0
	stop_workloads
	stop_gateways || status=1
	for i in "${!daemons[@]}"; do
		DAEMON_PID=${daemons[i]} DAEMON_LOG=$BATS_FILE_TMPDIR/host$i/daemon.log stop_daemon || status=1
	done
	return "$status"
}

setup() {
	enter_site
	IFS=, read -ra hosts <<<"$FLEET"
	out=$BATS_TEST_TMPDIR/out mock=mock$BATS_TEST_NUMBER
}

teardown() {
	stop_workloads
	stop_gateways
}

start_mock_host() {
	start_mock "$mock"
	start_gateway "$mock/socket"
}

# offer NAME [SIZE]: what the mock says of its new snapshot.
offer() {
	jq -n --arg name "$1" --argjson size "${2:-$(stat -c %s "$mock/GET-file")}" '{$name, $size, path: "/there"}' \
		>"$mock/POST-snapshots"
}

keeps_nothing() {
	run -1 --separate-stderr lookback --host "$GATEWAY" snapshot -o "$out/"
	[[ -z $output && $stderr == "lookback: $GATEWAY: "*"$1"* && -z $(ls -A "$out") ]]
}

has_files() {
	[[ $(find "$out" -name '*.lbk' | wc -l) == "$1" ]]
}

prometheus_says() {
	local address
	address=$(sed -n 's/.*msg="Listening on" address=//p' prometheus.log)
	[[ $address == 127.0.0.1:* ]] &&
		[[ $(curl -q -s --noproxy '*' "http://$address/api/v1/query" --data-urlencode "query=$1" |
			jq -r '.data.result[0].value[1]') == "$2" ]]
}

@test "curl takes and fetches a snapshot, which records who asked" {
	require_recording
	GATEWAY=${hosts[0]}
	name=$(https alice /v1/snapshots -d '{"reason": "slow query"}' -H 'Lookback-Client: CN=bob' | jq -r .name)
	[[ $name == *-slow_query.lbk ]]
	https alice "/v1/snapshots/$name" | cmp - "host1/store/$name"
	[[ $(tar -xOf "host1/store/$name" manifest.json | jq -r .trigger.detail) == \
		"request from lookback-gatewa/"*", uid $((EUID ? EUID : NOBODY)), for CN=alice at 127.0.0.1" ]]
	[[ $(status_of alice /v1/snapshots -d '{"size": 0}') == 400 && $(jq -r .error answer) == "size must be"* ]]
}

@test "snapshot brings home each host's own file, past any proxy" {
	require_recording
	https_proxy=http://${hosts[0]} lookback --host "$FLEET" snapshot --reason all -o "$out" --json >report
	has_files 3
	for i in 0 1 2; do
		read -r host ok name path < <(jq -r ".hosts[$i] | [.host, .ok, .answer.name, .answer.path] | @tsv" report)
		[[ $host == "${hosts[i]}" && $ok == true && $path == "$out/${host/:/_}-"*-all.lbk ]]
		cmp "$path" "host$((i + 1))/store/$name"
	done
	lookback check "$path"
	lookback --host "$host" fetch "$name" -o - | cmp - "$path"
	[[ $(lookback --host "$FLEET" list | grep -c '^127.0.0.1:[0-9]*  .*-all.lbk$') == 3 ]]
	[[ $(lookback --host "$FLEET" status | grep -c '^127.0.0.1:[0-9]*: lookbackd .* is recording$') == 3 ]]
}

@test "a dead host and a hung one do not hold up the rest" {
	require_recording
	start_gateway absent --set Listen=127.0.0.3:0
	dead=$GATEWAY
	stop_gateways
	start_mock_host
	mkdir "$out"
	env -C "$out" lookback --host "$GATEWAY,$dead,$FLEET" snapshot >paths 2>errors 3>&- &
	client=$!
	wait_until has_files 3
	wait_until grep -q POST "$mock/requests"
	run ! has_exited "$client"
	stop_workloads
	code=0
	wait "$client" || code=$?
	((code == 1))
	[[ $(sort paths) == $(ls "$out") ]]
	[[ $(<errors) == "lookback: $dead: cannot connect to port ${dead#*:}: Connection refused
lookback: $GATEWAY: lookbackd hung up before it had answered
lookback: 2 of 5 hosts failed" ]]

	kill -STOP "$GATEWAY_PID"
	run -1 lookback --host "$GATEWAY" --timeout 100ms status --json
	jq -e '.hosts[0] | .ok == false and .error == "timed out after 100 ms" and .answer == null' <<<"$output"
}

@test "a gateway with a wrong host name or another CA's certificate is not asked" {
	start_mock_host
	make_authority other-ca
	run -1 lookback --host "$GATEWAY" --ca other-ca.crt snapshot
	[[ $output == *"cannot trust its certificate"* ]]
	run -1 lookback --host "$GATEWAY" --cert other-ca.crt --key other-ca.key snapshot
	[[ $output == *"does it accept other-ca.crt?"* ]]
	start_gateway "$mock/socket" --set Listen=127.0.0.3:0
	run -1 lookback --host "$GATEWAY" snapshot
	[[ $output == *"cannot trust its certificate"*"matches target "*" '127.0.0.3'"* ]]
	[[ ! -e $mock/requests ]]
}

@test "a file with a hostile name, a wrong size or damage is not kept, and none replaces another" {
	start_mock_host
	install -m 644 "$SOURCE_ROOT/tests/data/format-1.lbk" "$mock/GET-file"
	offer $'../\e[2J'"$NAME"
	keeps_nothing '../\x1b[2J'
	offer "$NAME" 100
	keeps_nothing "longer than it may be"
	offer "$NAME" 99999999
	keeps_nothing "bytes came, of 99999999"
	offer "$NAME"
	printf rot | dd of="$mock/GET-file" bs=1 seek=3000 conv=notrunc status=none
	keeps_nothing "saved $NAME, but cannot fetch it: what came is damaged"
	run -1 --separate-stderr lookback --host "$GATEWAY" snapshot -o -
	[[ -z $output ]]

	cp "$SOURCE_ROOT/tests/data/format-1.lbk" "$mock/GET-file"
	[[ $(lookback --host "$GATEWAY" snapshot -o "$out") == "$out/${GATEWAY/:/_}${NAME#db1}" ]]
	run -1 lookback --host "$GATEWAY" snapshot -o "$out"
	[[ $output == *"exists already" ]]
}

@test "a rate limit is passed on, with its time" {
	start_mock_host
	echo '{"error": "too many snapshots"}' >"$mock/POST-snapshots"
	printf '429 Too Many Requests\nRetry-After: 42\n' >"$mock/POST-snapshots.head"
	keeps_nothing "too many snapshots (retry after 42 s)"
	run -1 lookback --host "$GATEWAY" snapshot --json
	jq -e '.hosts[0].retry_after == 42' <<<"$output"
	[[ $(status_of alice /v1/snapshots -X POST) == 429 ]]
}

@test "pause, resume and status, through the socket and through a gateway" {
	start_mock_host
	tee "$mock/GET-status" <"$SOURCE_ROOT/tests/data/status.json" >"$mock/POST-pause"
	echo '{"recording": true, "source": "intel_pt"}' >"$mock/POST-resume"
	[[ $(SOCKET=$mock/socket lb pause) == "hardware trace is paused for 90.5 s; sampling goes on" ]]
	[[ $(lookback --host "$GATEWAY" pause --for 1.5min) == "$GATEWAY: hardware trace is paused for"* ]]
	[[ $(lookback --host "$GATEWAY" resume) == "$GATEWAY: recording with intel_pt" ]]
	[[ $(<"$mock/requests") == $'POST /v1/pause\nPOST /v1/pause {"milliseconds":90000}\nPOST /v1/resume' ]]

	lookback --host "$GATEWAY" status >summary
	grep -Fx 'trace      paused for 90.5 s; sampling goes on' summary
	grep -Fx '           1 stalled' summary
	grep -Fx '           1 had its trace interrupted 3 times' summary
	grep -Fx 'triggers   oops (kernel-log) armed, 6 fired, 4 suppressed, 2 saved' summary
	grep -Fx '           a"b\c\x0ad (function) failed: no \x1b[2Jsuch function' summary
	grep -Fx 'snapshots  7 taken, 1 failed, 12 suppressed' summary
	grep -Fx 'hook       5 run, 2 failed, 1 dropped' summary
	echo '{"recording": false, "waiting_for_pmu": true}' >"$mock/GET-status"
	run -1 lookback --host "$GATEWAY" status
	[[ $output == *"waiting for another program"*"$GATEWAY: lookbackd is not recording" ]]
}

@test "wrong usage of --host asks nobody" {
	start_mock_host
	for list in "$GATEWAY," "$GATEWAY/x" "me@$GATEWAY" ::1 '[::1' 127.0.0.1:0 127.0.0.1:65536; do
		run -2 lookback --host "$list" status
		[[ $output == *"is not HOST, HOST:PORT or [IPV6]:PORT"* ]]
	done
	run -2 lookback --host "$GATEWAY,$GATEWAY" snapshot
	[[ $output == *"named twice"* ]]
	run -2 lookback --host "$GATEWAY" --socket "$mock/socket" status
	run -2 lookback --socket "$mock/socket" --cert alice.crt status
	run -2 lookback --host "$GATEWAY" pause --for 0
	run -1 lookback --host "$GATEWAY" --key absent status
	[[ $output == *"cannot read absent"* ]]
	mkdir -p home/lookback
	ln -s gone home/lookback/ca.crt
	LOOKBACK_CA='' XDG_CONFIG_HOME=$PWD/home run -1 lookback --host "$GATEWAY" status
	[[ $output == *"cannot read $PWD/home/lookback/ca.crt"* ]]
	run -1 lookback --host "$GATEWAY" snapshot -o absent/file
	[[ $output == *"cannot write to absent"* ]]
	[[ ! -e $mock/requests ]]
}

@test "without a gateway, snapshot -o - puts only the file into a pipe, as ssh needs" {
	require_recording
	set -o pipefail
	lookback --socket host2/socket snapshot --reason piped -o - </dev/null 2>errors | cat >"$out"
	cmp "$out" host2/store/*-piped.lbk
	[[ ! -s errors ]]
}

@test "Prometheus scrapes all three" {
	require_recording
	command -v prometheus || cannot_run "Prometheus is missing: ./bootstrap packages tests"
	lookback --socket host3/socket snapshot
	wait_until prometheus_says 'sum(up * lookback_up * lookback_recording)' 3
	wait_until prometheus_says 'sum(lookback_snapshots_taken_total)' "$(find host?/store -name '*.lbk' | wc -l)"
}
