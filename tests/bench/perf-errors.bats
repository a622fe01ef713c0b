#!/usr/bin/env bats
# Prints how many decoding errors stock perf has on the kernel's changes of code, for docs/performance.md.
load ../lib/vm

@test "perf records and decodes each change" {
	scenario changes
	for recording in change_*; do
		perf script -i "$recording" --itrace=i100000ie -F cpu,ip >decoded
		grep -qv 'trace error' decoded
		echo "# ${recording#change_}: $(grep -c 'instruction trace error' decoded || true) errors" >&3
	done
}
