# shellcheck shell=bash
# Judges how soon after an event the trace of its CPU, which is CPU 1, has stopped.

# branches_since SNAPSHOT FROM TO: how many follow the last branch between two functions, given as patterns.
branches_since() (
	set -o pipefail
	decode "$1" dump --branches --cpu 1 | awk -v from="^($2)[+]" -v to="^($3)[+]" '
		$4 != "=>" || $3 == "0" || $5 == "0" { next }
		{ count++ }
		$(NF - 2) ~ from && $NF ~ to { found = 1; count = 0 }
		END { print count; exit !found }'
)

# assert_stopped_soon SNAPSHOT FROM TO
assert_stopped_soon() {
	local count
	count=$(branches_since "$@")
	echo "# $VM_KERNEL, ${1##*/}: $count branches from $2 => $3 to the stop" >&3
	((count <= 5000))
	decode "$1" show --json | jq -e '.cpus[1].stopped != null'
}
