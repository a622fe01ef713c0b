# shellcheck shell=bash
# Judges how soon after an event the trace of its CPU, which is CPU 1, has stopped.

# branches_since SNAPSHOT FROM TO: how many follow the last branch between two functions, given as patterns. Then how
# many of those belong to interrupts, which come a hundred times as often for each branch here as on hardware.
branches_since() (
	set -o pipefail
	decode "$1" dump --branches --cpu 1 | awk -v from="^($2)[+]" -v to="^($3)[+]" '
		$4 != "=>" || $3 == "0" || $5 == "0" { next }
		resumes == "" && $NF ~ /^(asm_sysvec_|irq_entries_start)/ { resumes = $3 "" }
		{ count++; foreign += resumes != "" }
		$5 "" == resumes { resumes = "" }
		$(NF - 2) ~ from && $NF ~ to { found = 1; count = foreign = 0; resumes = "" }
		END { print count, foreign; exit !found }'
)

# assert_stopped_soon SNAPSHOT FROM TO
assert_stopped_soon() {
	local counts
	counts=$(branches_since "$@")
	echo "# $VM_KERNEL, ${1##*/}: ${counts% *} branches from $2 => $3 to the stop, ${counts#* } in interrupts" >&3
	((${counts% *} - ${counts#* } <= 5000))
	decode "$1" show --json | jq -e '.cpus[1].stopped != null'
}
