# shellcheck shell=bash
# timeout: 1800
# The files that the decoder is timed on: two wrapped rings of 4 MiB each.

# shellcheck source=busy.bash
source "$SOURCE_ROOT/tests/bench/busy.bash"

# record NAME EVENT. The programs that ran go to perf's cache in $OUT/.debug, where both tools find them.
record() {
	HOME=$PWD perf record -q -o "$1" --kcore -a -e "$2" -Se -m,4M -- "${LAP_RINGS[@]}"
	mv "$1" "$OUT"
}

scenario_perf() {
	record kernel intel_pt//k
	record both intel_pt//
	record noretcomp intel_pt/noretcomp/k
	cp -a .debug "$OUT"
}

scenario_lookback() {
	start_tracing --set RingSize=4M
	"${LAP_RINGS[@]}"
	snapshot_by_signal both
}
