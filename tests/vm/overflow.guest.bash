# shellcheck shell=bash
# machine: --overflow 8192 --liberties 1

scenario_overflows() {
	trace_mixed_work
}
