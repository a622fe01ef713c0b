#!/usr/bin/env bats
# lookback-gateway before a mock daemon: whom it refuses, its limits, its metrics and its life as a service.
# shellcheck disable=SC2030,SC2031 # each test has its own gateway

load ../lib/common
load ../lib/gateway

FILE=/v1/snapshots/db1-20200101T000000Z-000001-request.lbk

setup_file() {
	make_site
	make_authority other-ca
	make_certificate stranger other-ca clientAuth DNS:alice.example
	make_certificate expired ca clientAuth DNS:alice.example 0
	make_certificate bob ca clientAuth DNS:bob.example
	make_certificate scraper ca clientAuth DNS:scraper.example
}

setup() {
	enter_site
	mock=mock$BATS_TEST_NUMBER
	start_mock "$mock"
	echo '{"recording": true}' >"$mock/GET-status"
}

teardown() {
	stop_workloads
	stop_gateways
}

serves() {
	https "$1" /v1/status | jq -e .recording
}

# turned_away NAME CAUSE: gets no HTTP answer at all, and the log says why.
turned_away() {
	[[ $(status_of "$1" /v1/status) == 000 ]]
	wait_until grep -q "refused 127.0.0.1: $2" "$GATEWAY_LOG"
}

# cannot_start MESSAGE ARG...
cannot_start() {
	run -1 timeout 30 ./lookback-gateway "${GATEWAY_ARGS[@]}" "${@:2}"
	[[ $output == "lookback-gateway: "*"$1"* ]]
}

resident_kib() {
	awk '/^VmRSS/ { print $2 }' "/proc/$GATEWAY_PID/status"
}

@test "it does not start without its certificate, its key and a client CA, nor with a bad setting" {
	cannot_start "Certificate: cannot read absent: No such file" --set Certificate=absent
	cannot_start "Key: cannot read absent: No such file" --set Key=absent
	cannot_start "Key: bob.key is not the certificate's key" --set Key=bob.key
	cannot_start "ClientCA: cannot read absent: No such file" --set ClientCA=absent
	cannot_start "ClientCA: /dev/null is not a list of PEM certificates" --set ClientCA=/dev/null
	cannot_start "CRL: ca.crt is not a PEM revocation list" --set CRL=ca.crt
	cannot_start "--set: Listen=127.0.0.1:65536: expected PORT" --set Listen=127.0.0.1:65536
	printf '[Gateway]\r\n  RequestTimeout = 5s # ample\r\nTLS=no\r\n' >bad.conf
	cannot_start "bad.conf:3: TLS: unknown key" --config bad.conf
	sed 's/^#\([A-Z]\)/\1/; /^CRL=/d' "$SOURCE_ROOT/conf/gateway.conf" >example.conf
	start_gateway "$mock/socket" --config example.conf
	serves alice
}

@test "no certificate, another CA's, an expired one, a gateway's and plain text are refused" {
	start_gateway "$mock/socket"
	turned_away '' "peer did not return a certificate"
	turned_away stranger "unable to get local issuer"
	turned_away expired "certificate has expired"
	turned_away gateway ".*certificate purpose"
	[[ $(curl -q -s --noproxy '*' -o /dev/null -w '%{http_code}' "http://$GATEWAY/v1/status") == 000 ]]
	[[ ! -e $mock/requests ]]
	serves alice
}

@test "a name with ../, an unknown route and an oversized request never reach the daemon" {
	start_gateway "$mock/socket"
	for route in "/v1/snapshots/../${FILE##*/}" /v1/snapshots/..%2fsecret "$FILE/.." /v1/secret '/v1/status?x'; do
		[[ $(status_of alice "$route" --path-as-is) == 404 ]]
	done
	[[ $(status_of alice "$FILE" -X DELETE) == 405 && $(jq -r .error answer) == *"only GET" ]]
	[[ $(status_of alice /v1/pause) == 405 ]]
	head -c 500000 /dev/zero >large
	[[ $(status_of alice /v1/snapshots --data-binary @large) == 413 ]]
	[[ $(status_of alice /v1/status -H "X-Large: $(printf '%09000d' 0)") == 4?? ]]
	[[ ! -e $mock/requests ]]
	serves alice
}

@test "stalled and dripping clients are dropped at the deadline" {
	start_gateway "$mock/socket" --set RequestTimeout=500ms
	timeout 30 slow-client "$GATEWAY" silent 3 3>&- &
	timeout 30 slow-client "$GATEWAY" drip 1
	wait $!
	[[ ! -e $mock/requests ]]
}

@test "more stalled clients than there is room for shut nobody out" {
	start_gateway "$mock/socket" --set RequestTimeout=1h
	# The oldest connection of all, but from another address than the crowd.
	exec {early}<>"/dev/tcp/${GATEWAY/://}"
	start_workload slow-client "$GATEWAY" silent 600
	serves alice
	run ! read -rt 0 -u "$early"
}

@test "a download is whole, and readers that stall cost little and block only themselves" {
	head -c 3000001 /dev/urandom >"$mock/GET-file"
	# Or ASan's record of freed memory would count.
	ASAN_OPTIONS=${ASAN_OPTIONS-}:quarantine_size_mb=1 start_gateway "$mock/socket"
	https alice "$FILE" | cmp - "$mock/GET-file"
	before=$(resident_kib)
	truncate -s 64M "$mock/GET-file"
	start_workload slow-client "$GATEWAY" deaf 4 "$FILE"
	[[ $(status_of alice "$FILE") == 503 && $(jq -r .error answer) == "too many downloads"* ]]
	https bob "$FILE" | cmp - "$mock/GET-file"
	(($(resident_kib) - before < 16384))
	serves alice

	kill "$WORKLOAD_PID"
	rm "$mock/GET-file" && echo short >"$mock/GET-file"
	wait_until https alice "$FILE" --fail
	printf '200 OK\nContent-Length: 100\n' >"$mock/GET-file.head"
	run -18 https alice "$FILE"
}

@test "an answer that takes too long is given up, and a stop does not wait for one" {
	start_gateway "$mock/socket" --set AnswerTimeout=200ms
	run -52 https alice /v1/snapshots -X POST
	start_gateway "$mock/socket"
	https alice /v1/pause -X POST 3>&- &
	client=$!
	wait_until grep -q pause "$mock/requests"
	stop_gateways
	code=0
	wait "$client" || code=$?
	((code == 52 || code == 56))
}

@test "200 clients at once are all answered" {
	start_gateway "$mock/socket"
	mapfile -t more < <(yes "https://$GATEWAY/v1/status" | head -199)
	[[ $(https alice /v1/status --parallel --parallel-immediate --parallel-max 200 "${more[@]}" |
		grep -c recording) == 200 ]]
}

@test "names limit who may ask, and for what" {
	start_gateway "$mock/socket" --set AllowClient=alice.example --set MetricsClient=scraper
	serves alice
	[[ $(status_of bob /metrics) == 403 && $(jq -r .error answer) == *"CN=bob: AllowClient does not name it" ]]
	[[ $(status_of scraper /metrics) == 200 ]]
	[[ $(status_of scraper "$FILE") == 403 ]]
}

@test "SIGHUP takes in a revocation, a bad reload changes nothing, and the service manager hears of it" {
	mkdir lists
	revocation_list ca >lists/ca.crl
	start_workload notify-listener notify messages
	chmod 666 notify
	# The path must be absolute, and bats's folders are closed to the gateway's user.
	exec {site}<.
	NOTIFY_SOCKET=/proc/self/fd/$site/notify start_gateway "$mock/socket" --set CRL=lists/ca.crl
	serves bob

	revoke ca bob
	revocation_list ca >lists/ca.crl
	[[ $(reload_gateway) == *reloaded ]]
	turned_away bob "certificate revoked"
	: >lists/ca.crl
	[[ $(reload_gateway) == *"reload failed"*CRL* ]]
	[[ $(status_of bob /v1/status) == 000 ]]
	serves alice
	stop_gateways
	wait_until grep -q STOPPING messages
	[[ $(xargs <messages) == "READY=1 RELOADING=1 READY=1 STATUS= RELOADING=1 READY=1 STATUS=reload failed: CRL"*" STOPPING=1" ]]
}

@test "metrics have the status's figures, escape its names, and say when the daemon is down" {
	command -v promtool || cannot_run "Prometheus is missing: ./bootstrap packages tests"
	cp "$SOURCE_ROOT/tests/data/status.json" "$mock/GET-status"
	start_gateway "$mock/socket"
	https alice /metrics >metrics
	promtool check metrics <./metrics
	grep -v '^#\|_gateway_' metrics | diff - "$SOURCE_ROOT/tests/data/status.metrics"
	expiry=$(date +%s -d "$(openssl x509 -in gateway.crt -noout -enddate | cut -d= -f2)")
	grep -x "lookback_gateway_certificate_expiry_timestamp_seconds $expiry" metrics
	grep -x "lookback_gateway_reload_failed 0" metrics
	for name in $(sed -n 's/^# TYPE \([^ ]*\).*/\1/p' metrics | xargs); do
		grep -qF "\`$name\`" "$SOURCE_ROOT/docs/remote.md"
	done

	stop_workloads
	[[ $(https alice /metrics | grep -v '^#\|_gateway_') == "lookback_up 0" ]]
	[[ $(status_of alice /v1/status) == 502 && $(jq -r .error answer) == "lookbackd is not running"* ]]
}
