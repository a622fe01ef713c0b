# shellcheck shell=bash
# Finds the branch that selftest.guest.bash has the machine flip.

objdump -d --disassemble=selftest_path "$BUILD/lookback" |
	awk '/\tje / && !found++ { print substr($1, 1, length($1) - 1) }' >"$VM_RESULTS/selftest-branch"
