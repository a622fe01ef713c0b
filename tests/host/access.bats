#!/usr/bin/env bats
# Slips in the gateway's access settings, at the start and at a reload. None may admit a client that the
# intended file refuses.
# shellcheck disable=SC2030,SC2031 # each test has its own gateway

load ../lib/common
load ../lib/gateway

# The gateway's user cannot reach bats's folders by their names.
ETC=/proc/self/cwd/etc
FILE=/v1/snapshots/db1-20200101T000000Z-000001-request.lbk

make_intermediate() {
	new_key "$1" -x509 -subj "/CN=$1" -days 2 -CA ca.crt -CAkey ca.key -out "$1.crt"
}

# Each impostor has an allowed name, so that only one guard stands in its way.
make_impostor() {
	make_certificate "$1" "$2" clientAuth DNS:alice "${@:3}"
	cat "$2.crt" >>"$1.crt"
}

setup_file() {
	make_site
	make_authority other-ca
	for authority in ops lost sibling; do make_intermediate "$authority"; done
	make_certificate bob ca clientAuth DNS:bob.example
	make_certificate scraper ca clientAuth DNS:scraper.example
	make_certificate any-purpose ca serverAuth,clientAuth IP:127.0.0.1
	make_impostor revoked ops
	make_impostor expired ops 0
	make_impostor of-lost lost
	make_impostor of-sibling sibling
	make_impostor stranger other-ca

	revocation_list ops -crl_lastupdate 20200101000000Z >old.pem
	revoke ops revoked
	revoke ca lost
	revocation_list ops -crl_lastupdate 20200101000000Z -crl_nextupdate 20200102000000Z >expired.pem
	revocation_list ops -crl_lastupdate 20990101000000Z >future.pem
	for authority in ca ops lost sibling other-ca; do revocation_list "$authority" >"$authority.pem"; done
	mkdir intended
	cat {ca,ops,lost}.crt >intended/ca.crt
	cat {ca,ops,lost,sibling}.pem >intended/ca.crl
	printf '%s\n' '[Gateway]' Listen=127.0.0.1:0 "ClientCA=$ETC/ca.crt" "CRL=$ETC/ca.crl" AllowClient=alice \
		MetricsClient=scraper '# The end.' >intended/conf
}

setup() {
	enter_site
	mock=mock$BATS_TEST_NUMBER
	start_mock "$mock"
	echo '{"recording": true}' >"$mock/GET-status"
	# shellcheck disable=SC2034 # for start_gateway
	GATEWAY_ARGS=(--config etc/conf --set Certificate=gateway.crt --set Key=gateway.key)
	restore
}

teardown() {
	stop_workloads
	stop_gateways
}

restore() {
	[[ ! -d etc ]] || chmod 755 etc
	rm -rf etc
	cp -r intended etc
}

edit() {
	sed -i "$@" etc/conf
}

add() {
	printf '%s\n' "$@" >>etc/conf
}

# lists NAME...: those of ca and lost, and these.
lists() {
	cat ca.pem lost.pem "$@" >etc/ca.crl
}

start_roll_call() {
	coproc ROLL_CALL {
		exec roll-call {alice,scraper}:/v1/status \
			{scraper,bob,revoked,expired,of-lost,of-sibling,stranger,gateway}:/metrics 3>&-
	}
	WORKLOAD_PIDS+=("$ROLL_CALL_PID")
}

# admits NAME...: exactly these, alice to the API and the scraper to /metrics.
admits() {
	local served expected=${*/#nobody/}
	echo "$GATEWAY" >&"${ROLL_CALL[1]}"
	read -r served <&"${ROLL_CALL[0]}"
	echo "served: $served"
	expected=${expected/alice/alice:/v1/status}
	[[ $served == "${expected/scraper/scraper:/metrics}" ]]
}

# judge LOG_LINE OUTCOME
judge() {
	echo "$1"
	if [[ $2 == admits* ]]; then
		[[ $1 == *reloaded || $1 == *listening* ]]
		eval "$2"
	else
		[[ $1 == *"$2"* ]]
	fi
}

try_start() {
	local GATEWAY GATEWAY_PID GATEWAY_LOG code=0
	start_gateway "$mock/socket" || true
	judge "$(head -1 "$GATEWAY_LOG")" "$1"
	[[ ! $GATEWAY ]] || kill "$GATEWAY_PID"
	wait "$GATEWAY_PID" || code=$?
	unset "GATEWAY_LOGS[GATEWAY_PID]"
	[[ $1 == admits* && $code == 0 || $1 != admits* && $code == 1 ]]
}

try_reload() {
	judge "$(reload_gateway)" "$1"
	[[ $1 == admits* ]] || admits alice scraper
}

# Rows are SLIP | AT THE START | AT A RELOAD, if that differs. An outcome is "admits NAME...", or the error
# that stops the start or keeps the old settings. With "-" the slip cannot be seen at a start.
try_rows() {
	local row slip at_start at_reload rows
	mapfile -t rows
	start_roll_call
	start_gateway "$mock/socket"
	for row in "${rows[@]}"; do
		echo "row: $row"
		IFS='|' read -r slip at_start at_reload <<<"${row// | /|}"
		eval "$slip"
		[[ $at_start == - ]] || try_start "$at_start"
		try_reload "${at_reload:=$at_start}"
		restore
		[[ $at_reload != admits* ]] || [[ $(reload_gateway) == *reloaded ]]
	done
}

@test "slips in the file" {
	try_rows <<-'ROWS'
		true | admits alice scraper
		edit '1s/^/\xef\xbb\xbf/; s/=/ = /; s/$/ \r/'; truncate -s -2 etc/conf | admits alice scraper
		rm etc/conf | cannot read etc/conf: No such file
		chmod 0 etc/conf | cannot read etc/conf: Permission denied
		edit '/Client=/d' | - | AllowClient= is gone
		: >etc/conf | etc/conf is empty
		edit 2q | - | is gone
		edit s/Gateway/Gatway/ | [Gatway]: unknown section
		add '[Clients]' | [Clients]: unknown section
		edit -z 's/]\n/]/' | expected [SECTION] on a line of its own
		mkdir etc/conf.d | etc/conf.d/ is not read
	ROWS
}

@test "slips in Listen" {
	try_rows <<-'ROWS'
		edit /^Listen/d | - | Listen= is gone
		edit 's/^Listen=.*/Listen=/' | may not be empty
		add Listen=127.0.0.3:0 | etc/conf:2 sets it too
		edit 's/^Listen.*/&,127.0.0.3:0/' | expected PORT
		edit s/^Listen/Lisen/ | Lisen: unknown key
		edit 's/^Listen=.*/Listen=74570/' | expected PORT
	ROWS
}

@test "slips in AllowClient" {
	try_rows <<-'ROWS'
		edit /^Allow/d | admits scraper
		edit s/=alice/=/ | may not be empty
		edit 's/=alice/=""/' | expected a whole common name
		add AllowClient= | may not be empty
		add AllowClient=alice AllowClient=carol | admits alice scraper
		add 'AllowClient=*' | serves every client
		edit s/=alice/=alice,carol/ | expected one name
		edit 's/=alice/=alice carol/' | expected one name
		edit 's/=alice/="Doe, bob"/' | admits scraper
		edit s/^AllowClient/AllowClients/ | AllowClients: unknown key
		edit 's/^AllowClient=/AllowClient /' | expected KEY=VALUE
		edit s/=alice/=alcie/ | admits scraper
		edit s/=alice/=.example/ | expected a whole common name
		edit -z 's/\nAllow/Allow/' | AllowClient is part of the value
		edit 's/^Allow/# Only us.&/' | AllowClient is part of a comment
		edit '/^Metrics/d; s/^Allow/#### Access ####&/' | AllowClient is part of a comment
		edit '/^Metrics/d; s/^Allow/# Who may connect: &/' | AllowClient is part of a comment
		edit '/^Metrics/d; s/^AllowClient=/# Who may connectAllowClient: /' | AllowClient is part of a comment
		add '# It was AllowClient=bob' '#AllowClient=bob' | admits alice scraper
		edit 's/^Allow/#AnswerTimeout=10min&/' | AllowClient is part of a comment
	ROWS
}

@test "slips in MetricsClient" {
	try_rows <<-'ROWS'
		edit /^Metrics/d | admits alice
		edit 's/=alice/=*/; /^Metrics/d' | - | MetricsClient= is gone
		edit s/=scraper/=/ | may not be empty
		add MetricsClient= | may not be empty
		add MetricsClient=grafana AllowClient=scraper | admits alice scraper
		edit s/=scraper/=scraper,grafana/ | expected one name
		edit 's/=scraper/=scraper;grafana/' | expected one name
		edit 's/=alice/=*/; s/=scraper/="scraper,grafana"/' | expected only letters
		edit s/^MetricsClient/MetricClient/ | MetricClient: unknown key
		edit s/=scraper/=scarper/ | admits alice
		edit '/^Allow/d; s/=scraper/=scarper/' | admits nobody
		edit s/=scraper/=CN=scraper/ | expected a whole common name
		edit 's/=scraper/=*.example/' | expected a whole common name
		edit -z 's/\nMetrics/Metrics/' | MetricsClient is part of the value
	ROWS
}

@test "slips in ClientCA" {
	try_rows <<-'ROWS'
		edit /^ClientCA/d | lookback-gateway: C | ClientCA= is gone
		edit 's/^ClientCA=.*/ClientCA=/' | may not be empty
		: >etc/ca.crt | is not a list of PEM certificates
		add ClientCA=/proc/self/cwd/other-ca.crt | etc/conf:3 sets it too
		edit 's/^ClientCA.*/&,other-ca.crt/' | No such file
		edit s/^ClientCA/ClientCa=/ | expected an absolute path
		edit s/ca.crt/ca.cert/ | No such file
		chmod 0 etc/ca.crt | Permission denied
		truncate -s -100 etc/ca.crt | is damaged
		cat other-ca.crt >>etc/ca.crt | no revocation list from CN=other-ca
		cat etc/ca.crl >>etc/ca.crt; rm etc/ca.crl; edit /^CRL/d | admits alice scraper
		sed 's/^/ /' etc/ca.crl >>etc/ca.crt; rm etc/ca.crl; edit /^CRL/d | damaged or indented
		openssl crl -in ops.pem -outform DER >>etc/ca.crt | has binary data
		cat expired.pem >>etc/ca.crt | list of CN=ops has expired
	ROWS
}

@test "slips in CRL" {
	try_rows <<-'ROWS'
		edit /^CRL/d | ca.crl lies beside ClientCA | is gone
		edit /^CRL/d; chmod 0 etc/ca.crl | ca.crl lies beside ClientCA | is gone
		edit /^CRL/d; rm etc/ca.crl; openssl crl -in ops.pem -outform DER >etc/a | a lies beside | is gone
		edit /^CRL/d; cp ca.crt etc; cp ops.pem etc/ca.crl | ca.crl lies beside ClientCA | is gone
		edit /^CRL/d; rm etc/ca.crl | - | is gone
		edit 's/^CRL=.*/CRL=/' | may not be empty
		add CRL= | may not be empty
		: >etc/ca.crl | is not a PEM revocation list
		add CRL=/proc/self/cwd/old.pem | etc/conf:4 sets it too
		lists ops.pem old.pem | is there twice
		lists ops.pem ops.pem; cp old.pem other-ca.pem etc | admits alice scraper
		edit 's/^CRL.*/& old.pem/' | No such file
		edit s/^CRL/CLR/ | CLR: unknown key
		edit s/ca.crl/ca.clr/ | No such file
		edit -z 's/\nCRL/CRL/' | CRL is part of the value
		lists expired.pem | list of CN=ops has expired
		lists future.pem | list of CN=ops is not valid yet
		lists old.pem | - | older than the one in force
		lists old.pem; cp ops.pem etc/new | new lies beside ClientCA | older than the one in force
		cat ops.pem lost.pem >etc/ca.crl | no revocation list from CN=ca
		chmod 0 etc/ca.crl | Permission denied
		truncate -s -100 etc/ca.crl | is damaged
	ROWS
}

@test "a file that has lost its last line does not give the scraper the API" {
	add AllowClient=scraper
	start_gateway "$mock/socket"
	edit /^Metrics/d
	[[ $(reload_gateway) == *"MetricsClient= is gone"* ]]
	[[ $(status_of scraper /v1/status) == 403 ]]
}

@test "a list is set in the file or by --set, and a host's certificate must not pass as a client's" {
	run -1 timeout 30 ./lookback-gateway "${GATEWAY_ARGS[@]}" --set AllowClient=bob
	[[ $output == *"--set: AllowClient=bob: etc/conf:5 sets it too"* ]]
	own=(--set Certificate=any-purpose.crt --set Key=any-purpose.key)
	start_gateway "$mock/socket" "${own[@]}"
	edit /Client=/d
	run -1 timeout 30 ./lookback-gateway "${GATEWAY_ARGS[@]}" "${own[@]}"
	[[ $output == *"any-purpose.crt would pass as a client's too"* ]]
}

@test "a connection from before a revocation is refused after it, and has no session to resume" {
	lists old.pem
	start_gateway "$mock/socket" --set RequestTimeout=1h
	mkfifo request
	openssl s_client -connect "$GATEWAY" -cert revoked.crt -key revoked.key -ign_eof -state -sess_out session \
		<request &>early 3>&- &
	client=$!
	exec {request}>request
	wait_until grep -q 'write finished' early
	[[ $(status_of revoked /v1/status) == 200 ]]
	lists ops.pem
	[[ $(reload_gateway) == *reloaded ]]
	printf 'GET /v1/status HTTP/1.1\r\n\r\n' >&"$request"
	wait "$client"
	grep 'refuses CN=revoked: certificate revoked' early
	[[ ! -e session ]]
}

@test "a reload cuts off the downloads that it would refuse, and no others" {
	truncate -s 64M "$mock/GET-file"
	add AllowClient=bob
	start_gateway "$mock/socket"
	mkfifo {alice,bob}.pipe
	for name in alice bob; do
		https "$name" "$FILE" -o "$name.pipe" 3>&- &
		clients+=($!)
		wait_until grep -q "CN=$name .* GET" "$GATEWAY_LOG"
	done
	edit 's/^AllowClient=bob/MetricsClient=bob/'
	[[ $(reload_gateway) == *reloaded ]]
	cmp alice.pipe "$mock/GET-file"
	(($(wc -c <bob.pipe) < 32 << 20))
	wait "${clients[0]}"
	grep 'cut off CN=bob at 127.0.0.1: MetricsClient allows it only /metrics' "$GATEWAY_LOG"
}

@test "a reload moves the gateway to its new address, or leaves it where it was" {
	start_gateway "$mock/socket"
	first=$GATEWAY
	edit "s/^Listen=.*/Listen=127.0.0.3:${GATEWAY#*:}/"
	[[ $(reload_gateway) == *reloaded ]]
	run -7 https alice /v1/status
	edit "s/^Listen=.*/Listen=$first/"
	[[ $(reload_gateway) == *reloaded ]]
	edit 's/^Listen=.*/Listen=nowhere/'
	[[ $(reload_gateway) == *"keeping the old settings: Listen: nowhere is not a numeric address" ]]
	start_roll_call
	admits alice scraper
	https scraper /metrics >metrics
	grep -x 'lookback_gateway_reload_failed 1' metrics
	expiry=$(date +%s -d "$(openssl crl -in ca.pem -noout -nextupdate | cut -d= -f2)")
	grep -x "lookback_gateway_crl_expiry_timestamp_seconds $expiry" metrics
}
