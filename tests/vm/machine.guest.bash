# shellcheck shell=bash

# Only the kernel: perf would decode the guest's vDSO against the host's.
scenario_perf() {
	record_truth
	perf record -N -B -o data --kcore -a -e intel_pt//k -Se -m,1M -- mixed-work 1000
	keep_truth
	perf record -N -B -o per-thread.data --per-thread -e intel_pt//u -m,1M -- seq 2000 >/dev/null
	cp -r data per-thread.data "$OUT"
}

scenario_module() {
	insmod "$MODULES/hello.ko" value=21
	cat /sys/module/hello/parameters/value >"$OUT/value"
	rmmod hello
	uname -r >"$OUT/release"
}
