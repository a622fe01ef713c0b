# shellcheck shell=bash
# machine: --overflow 8192

scenario_overflows() {
	trace_mixed_work
}
