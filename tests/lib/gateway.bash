# shellcheck shell=bash
# For tests of the gateway and of --host: `load ../lib/gateway`, after common. All of it is on loopback.

PATH=$PATH:$SOURCE_ROOT/tests/lib:${XDG_CACHE_HOME:-$HOME/.cache}/lookback-tools
NOBODY=65534

# The gateway's user may not be able to reach the build or bats's folders, so all is relative to this one.
enter_site() {
	cd "$BATS_FILE_TMPDIR" || return
	export LOOKBACK_CERT=$PWD/alice.crt LOOKBACK_KEY=$PWD/alice.key LOOKBACK_CA=$PWD/ca.crt
}

make_site() {
	enter_site
	umask 022
	chmod 755 .
	cp "$BUILD/lookback-gateway" .
	make_authority ca
	make_certificate gateway ca serverAuth IP:127.0.0.1,IP:::1
	make_certificate alice ca clientAuth DNS:alice.example
}

new_key() {
	openssl req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout "$1.key" "${@:2}" 2>/dev/null
	chmod 644 "$1.key"
}

make_authority() {
	new_key "$1" -x509 -subj "/CN=$1" -addext keyUsage=keyCertSign,cRLSign -days 2 -out "$1.crt"
}

# make_certificate NAME AUTHORITY PURPOSE ALTERNATIVE_NAMES [DAYS]
make_certificate() {
	new_key "$1" -subj "/CN=$1" -addext "extendedKeyUsage=$3" -addext "subjectAltName=$4" -out "$1.csr"
	openssl x509 -req -in "$1.csr" -CA "$2.crt" -CAkey "$2.key" -days "${5:-2}" -copy_extensions copy \
		-out "$1.crt" 2>/dev/null
}

as_authority() {
	touch "$1.index"
	openssl ca -cert "$1.crt" -keyfile "$1.key" "${@:2}" 2>/dev/null \
		-config <(printf '[ca]\ndefault_ca=own\n[own]\ndatabase=%s.index\ndefault_md=sha256\n' "$1")
}

# revoke AUTHORITY NAME
revoke() {
	as_authority "$1" -revoke "$2.crt"
}

# revocation_list AUTHORITY [OPENSSL_ARG...]
revocation_list() {
	as_authority "$1" -gencrl -crldays 2 "${@:2}"
}

GATEWAY_ARGS=(--config /dev/null --set Listen=127.0.0.1:0 --set Certificate=gateway.crt --set Key=gateway.key
	--set ClientCA=ca.crt)

gateway_has_settled() {
	has_exited "$GATEWAY_PID" || grep -q 'listening at' "$GATEWAY_LOG"
}

# start_gateway SOCKET [ARG...]: never as root. Sets GATEWAY (its address and port), GATEWAY_PID and GATEWAY_LOG.
start_gateway() {
	local as_nobody=()
	if ((EUID == 0)); then
		as_nobody=(setpriv --reuid "$NOBODY" --regid "$NOBODY" --clear-groups)
		[[ ! -S $1 ]] || chgrp "$NOBODY" "$1"
	fi
	GATEWAY_LOG=$(mktemp -p "$PWD")
	"${as_nobody[@]}" ./lookback-gateway "${GATEWAY_ARGS[@]}" --set "Socket=$1" "${@:2}" >"$GATEWAY_LOG" 2>&1 3>&- &
	GATEWAY_PID=$!
	GATEWAY_LOGS[GATEWAY_PID]=$GATEWAY_LOG
	WAIT_INTERVAL=0.01 wait_until gateway_has_settled
	GATEWAY=$(sed -n 's/.*listening at //p' "$GATEWAY_LOG")
	[[ $GATEWAY ]]
}

has_more_reloads_than() {
	(($(grep -c ': reload' "$GATEWAY_LOG") > $1))
}

# Prints what the gateway logs about it.
reload_gateway() {
	local before
	before=$(grep -c ': reload' "$GATEWAY_LOG" || true)
	kill -HUP "$GATEWAY_PID"
	WAIT_INTERVAL=0.01 wait_until has_more_reloads_than "$before"
	grep ': reload' "$GATEWAY_LOG" | tail -1
}

# Fails unless each exits 0, which a sanitizer's finding prevents.
stop_gateways() {
	local pid status=0
	for pid in "${!GATEWAY_LOGS[@]}"; do
		kill -CONT "$pid" && kill -TERM "$pid"
		wait "$pid" || { status=1 && cat "${GATEWAY_LOGS[pid]}" >&2; }
	done
	GATEWAY_LOGS=()
	return "$status"
}

# start_mock NAME: a mock-daemon in the new folder NAME, at NAME/socket.
start_mock() {
	mkdir "$1"
	start_workload mock-daemon "$1"
}

# https NAME ROUTE [CURL_ARG...]: asks $GATEWAY with NAME's certificate, or with none if NAME is empty.
https() {
	curl -q -sS --noproxy '*' --max-time 60 --cacert ca.crt ${1:+--cert "$1.crt" --key "$1.key"} "${@:3}" \
		"https://$GATEWAY$2"
}

status_of() {
	https "$@" -o answer -w '%{http_code}'
}
