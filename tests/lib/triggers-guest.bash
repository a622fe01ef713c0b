# shellcheck shell=bash
# For scenarios with one daemon that has several triggers, and a cause for each on CPU 1.

# shellcheck source=triggers.bash
source "$SOURCE_ROOT/tests/lib/triggers.bash"

TROUBLE=/sys/module/trouble/parameters

# keep NAME: exports the trigger's first file.
keep() {
	mkdir "$OUT/$1"
	cp "$(saved_by "$1")" "$OUT/$1/snapshot.lbk"
}

make_trouble() {
	taskset -c 1 sh -c "echo $2 >$TROUBLE/$1"
}

is_armed() {
	[[ $(daemon-status "$SOCKET") != *'"arming"'* ]]
}

start_watching() {
	[[ -d $TROUBLE ]] || insmod "$MODULES/trouble.ko"
	# As on a server, the console gets no reports.
	dmesg --console-level emerg
	ulimit -Sc 0
	leave_cpu1_quiet
	cat >conf
	start_tracing --config "$PWD/conf" "$@"
	wait_until is_armed
	daemon-status "$SOCKET" >"$OUT/status.json"
}
