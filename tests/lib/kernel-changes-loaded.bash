# shellcheck shell=bash
# Ways in which code comes to the kernel and leaves it, for the emulated machine. Each change_NAME loads code,
# runs it and removes it, and needs no daemon.

# Called while code is there that is about to go. A test redefines it, to wait for the daemon.
let_recorder_copy() {
	:
}

# set_parameter MODULE NAME VALUE
set_parameter() {
	echo "$3" >"/sys/module/$1/parameters/$2"
}

looper_has_started() {
	[[ -e /sys/module/looper/parameters/started && $(</sys/module/looper/parameters/started) == Y ]]
}

# Runs with its static key off and on, and leaves it off.
run_looper() {
	set_parameter looper run 50
	set_parameter looper detour 1
	set_parameter looper run 50
	set_parameter looper detour 0
}

# Leaves the addresses of the two in the file module-addresses.
change_module() {
	insmod "$MODULES/looper.ko" hold=1 &
	wait_until looper_has_started
	let_recorder_copy
	set_parameter looper hold 0
	wait $!
	run_looper
	echo "$(</sys/module/looper/sections/.text)" >module-addresses
	rmmod looper

	insmod "$MODULES/successor.ko"
	set_parameter successor run 50
	let_recorder_copy
	echo "$(</sys/module/successor/sections/.text)" >>module-addresses
	rmmod successor
}

load_and_run_looper() {
	insmod "$MODULES/looper.ko"
	run_looper
}

change_brief_module() {
	load_and_run_looper
	rmmod looper
}

# The kernel sets parameters before it tells of the load.
change_early_module_code() {
	insmod "$MODULES/successor.ko" run=5
	set_parameter successor run 50
	let_recorder_copy
	rmmod successor
}

change_sparse_module() {
	insmod "$MODULES/sparse.ko"
	set_parameter sparse run 1
	let_recorder_copy
	rmmod sparse
}

run_bpf_work() {
	mkfifo bpf-lines
	# shellcheck disable=SC2094 # it is a pipe
	bpf-work "$1" <bpf-lines | while read -r; do
		let_recorder_copy >&2
		echo
	done >bpf-lines
	rm bpf-lines
}

change_bpf_trampoline() {
	run_bpf_work trampoline
}

change_bpf_dispatcher() {
	run_bpf_work dispatcher
}

# The second process's filters take the place of the first's.
change_filters() {
	local name
	for name in first second_longer; do
		filtered-work "$name" /dev/pts 3 >/dev/null &
		wait_until grep -q '^State:.T' "/proc/$!/status"
		let_recorder_copy
		kill -CONT $!
		wait $!
		let_recorder_copy
	done
}
