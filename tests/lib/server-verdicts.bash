# shellcheck shell=bash
# Judges the scenario of tests/vm/crash-panic.guest.bash on a chosen machine.
# shellcheck disable=SC2016,SC2154 # jq's variables, and those that `run` sets

# shellcheck source=crash.bash
source "$(dirname "${BASH_SOURCE[0]}")/crash.bash"

assert_mitigation_is_on() {
	case $VM_MITIGATION in
	retpolines) grep 'spectre_v2:Mitigation: Retpolines' mitigations ;;
	its) grep 'spectre_v2:Mitigation: Enhanced' mitigations && grep 'selection:Mitigation: Aligned' mitigations ;;
	# Linux 6.1 does not know the option, and keeps its retpolines.
	stuff) grep "$([[ $VM_KERNEL == 6.1 ]] && echo ': Retpolines' || echo 'retbleed:Mitigation: Stuffing')" mitigations ;;
	none) grep 'spectre_v2:Vulnerable' mitigations ;;
	esac
}

assert_servers_ran() {
	local comm
	count_branches "$1"
	for comm in old younger; do
		assert_some_branch "comm == \"$comm\" && to_name == \"filtered_round\""
		assert_some_branch "comm == \"$comm\" && to_name ~ /^bpf_prog_.*_$comm\$/"
		# One to enter the seccomp filter, and one the socket's.
		(($(awk -v comm="$comm" '$5 == comm && $6 != "bpf_filter" && $7 == "bpf_filter" { print $4 }' \
			"$BATS_TEST_TMPDIR/branches" | sort -u | wc -l) >= 2))
	done
	assert_some_branch 'comm == "old" && from_name == "ovl_iterate"'
	assert_some_branch 'comm == "younger" && from_name == "configfs_readdir"'
	[[ $VM_MITIGATION == its ]] || return 0
	assert_some_branch 'from_name == "configfs_readdir" && to ~ /^ffffffff[c-f]/ && to_name ~ /its_thunk/'
	assert_some_branch 'from !~ /^ffffffff[c-f]/ && to ~ /^ffffffff[c-f]/ && to_name ~ /its_thunk/'
}

assert_thunks_are_no_frames() {
	local stacks=$BATS_TEST_TMPDIR/stacks
	decode "$1" export --format folded -o - >"$stacks"
	grep -qE '^younger.*;filtered_round;.*;iterate_dir[^;]*;configfs_readdir[^;]*;filldir64' "$stacks"
	! grep -E -m 3 'indirect_[a-z_]*thunk|return_thunk|its_thunks|__pfx_' "$stacks" || false
}

# assert_exact_server KERNEL MITIGATION
assert_exact_server() {
	local n
	choose_machine "$@"
	VM_FOLDER=$SOURCE_ROOT/tests/vm scenario_of crash-panic sysrq
	assert_mitigation_is_on
	for n in 1 2; do
		assert_full_rings "$n" 'all(.gaps[]; .cause == "paused")' '.warnings == []'
		judge_branches "$n"
	done
	assert_servers_ran 2
	assert_thunks_are_no_frames 2

	recover flattened --cache cache
	((status == 0))
	[[ -z $output ]]
	assert_full_rings "$RECOVERED" '.gaps == []' '.warnings == []' 'all(.cpus[]; .samples > 100)'
	judge_branches "$RECOVERED"
	assert_servers_ran "$RECOVERED"
	assert_show "$RECOVERED" '$path | index("write") as $write | .[$write:] | map(select(test(
		"^(write|ksys_write|vfs_write|proc_reg_write|write_sysrq_trigger|__handle_sysrq|sysrq_handle_crash|panic)$|thunk|__pfx"))) ==
		["write", "ksys_write", "vfs_write", "proc_reg_write", "write_sysrq_trigger", "__handle_sysrq", "sysrq_handle_crash", "panic"]'
}
