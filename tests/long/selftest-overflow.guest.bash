# shellcheck shell=bash
# `lookback selftest` on a CPU that drops packets.
# machine: --overflow 8000

# shellcheck source=../lib/selftest-guest.bash
source "$(dirname "${BASH_SOURCE[0]}")/../lib/selftest-guest.bash"

scenario_selftest_overflow() {
	selftest alone lookback
}
