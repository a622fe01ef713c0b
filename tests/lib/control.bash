# shellcheck shell=bash
# For tests of the control API and the store: `load ../lib/control`, after common.

# api ROUTE [CURL_ARG...]: prints the body, whatever the status.
api() {
	curl -sS --noproxy '*' --max-time 60 --unix-socket "$SOCKET" "${@:2}" "http://localhost$1"
}

take_snapshots() {
	local i
	for ((i = 0; i < $1; i++)); do
		lb snapshot >/dev/null
	done
}

# Prints the numbers of the store's snapshots, as "3 4 5".
stored_numbers() {
	lb list --json | jq -r '[.snapshots[].name | capture("Z-(?<n>[0-9]+)-").n | tonumber] | join(" ")'
}
