# shellcheck shell=bash
# `lookback selftest` on Intel PT. tests/long/selftest.guest.bash has the rest.

# shellcheck source=../lib/selftest-guest.bash
source "$(dirname "${BASH_SOURCE[0]}")/../lib/selftest-guest.bash"

scenario_selftest() {
	selftest alone lookback
}
