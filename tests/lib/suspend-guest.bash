# shellcheck shell=bash
# For a scenario that suspends the emulated machine. Linux cannot resume a 9p share, and the root is one. So the
# scenario goes on in a root in memory, and ends in a panic: the crash kernel has shares again.

SPARE_DRIVER=/sys/bus/virtio/drivers/9pnet_virtio

# run_in_memory FUNCTION PROGRAM...: never returns. The function has busybox, these programs, and all functions.
run_in_memory() {
	local root=$TEST_DIR/root program
	mkdir -p "$root"/{bin,proc,sys,dev,out,tmp,work}
	for program in bash "${@:2}"; do
		cp "$(command -v "$program")" "$root/bin"
		ldd "$root/bin/$program" | grep -o '/[^ ]*' | xargs cp -nL --parents -t "$root"
	done
	cp /run/busybox "$root/bin"
	chroot "$root" /bin/busybox --install -s /bin
	for program in proc sys dev; do
		mount --rbind "/$program" "$root/$program"
	done
	SPARE=$(basename "$(dirname "$(grep -la '^spare' "$SPARE_DRIVER"/virtio*/mount_tag)")")
	echo 0 >/sys/power/sync_on_suspend
	{
		declare -f
		declare -p SPARE SPARE_DRIVER WAIT_LIMIT WAIT_INTERVAL DAEMON_WRAPPER WORKLOAD_PIDS
		trap -p ERR
		echo "set -eEuo pipefail; trap end_in_panic EXIT; cd /work; mount_out; $1; touch \$OUT/finished"
	} >"$root/script"
	sync
	TEST_DIR=/work SHARED_CACHE=/work/cache PATH=/bin "$(command -v chroot)" "$root" /bin/bash /script \
		>"$root/work/log" 2>&1
}

mount_out() {
	mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000 spare /out
}

# suspend_machine SECONDS: to memory. Nothing in /out may be open.
suspend_machine() {
	local status=0
	umount /out
	echo "$SPARE" >"$SPARE_DRIVER/unbind"
	echo "+$1" >/sys/class/rtc/rtc0/wakealarm
	echo mem >/sys/power/state || status=1
	echo 0 >/sys/class/rtc/rtc0/wakealarm
	echo "$SPARE" >"$SPARE_DRIVER/bind"
	mount_out
	return "$status"
}

# after_crash_X must look for the file "finished".
end_in_panic() {
	set +e
	dmesg >"$OUT/dmesg"
	cat /work/log >>"$OUT/log"
	cp -r /work/daemon.log /work/*cache "$OUT"
	echo c >/proc/sysrq-trigger
}
