#!/usr/bin/env bats
# What the daemon of release 1.0.0 writes and leaves in a crash dump, read by its own client and by this one.
# shellcheck disable=SC2016 # jq's variables
load ../lib/crash
load ../lib/release

COUNTS='{instructions, branches, samples, errors, damage, gaps,
	cpus: [.cpus[] | {instructions, branches, samples, trace_bytes, decoded_bytes}]}'

released() {
	"$VM_RESULTS/release/programs/lookback" "$@"
}

# assert_same_counts THEIR_FILE OUR_FILE FILTER: the jq filter is true of those counts. The trace must have no gap,
# since after one the release could show branches that never happened.
assert_same_counts() {
	local dir=$BATS_TEST_TMPDIR
	released check --json "$1" >"$dir/theirs"
	lookback check --json "$2" >"$dir/ours"
	jq -e ".errors == 0 and .gaps == [] and $3" "$dir/theirs"
	diff <(jq "$COUNTS" "$dir/theirs") <(jq "$COUNTS" "$dir/ours")
}

# assert_same_fields FILE COMMAND...: our JSON has every field that the release's has.
assert_same_fields() {
	local dir=$BATS_TEST_TMPDIR command
	for command in "${@:2}"; do
		# shellcheck disable=SC2086 # words
		released $command --json "$1" >"$dir/theirs" && lookback $command --json "$1" >"$dir/ours" || return
		json-fields "$command" <"$dir/theirs" >"$dir/expected"
		json-fields "$command" <"$dir/ours" >"$dir/actual"
		assert_has_lines "$dir/expected" "$dir/actual"
	done
}

@test "a traced file has the same counts and fields" {
	scenario daemon
	tar -xOf traced/snapshot.lbk manifest.json | jq -e '.version == 1'
	assert_same_counts traced/snapshot.lbk traced/snapshot.lbk '.branches > 200000'
	assert_same_fields traced/snapshot.lbk show check timeline calls 'calls --syscalls' 'tree --depth 3'
}

@test "a sampled file has the same counts and fields" {
	scenario daemon
	assert_same_counts sampled/snapshot.lbk sampled/snapshot.lbk '.samples > 100 and .branches == 0'
	assert_same_fields sampled/snapshot.lbk show check timeline calls 'calls --waits' 'tree --depth 3'
}

@test "a crash dump is recovered to the same counts, with the release's code cache" {
	local theirs=$BATS_TEST_TMPDIR/theirs.lbk
	scenario daemon
	TMPDIR=$BATS_TEST_TMPDIR released recover flattened --cache cache -o "$theirs"
	recover flattened --cache cache
	((status == 0))
	assert_same_counts "$theirs" "$RECOVERED/snapshot.lbk" '.branches > 200000 and .samples > 100'
	assert_same <(lookback dump --branches "$theirs") <(decode "$RECOVERED" dump --branches)
	assert_same_fields "$theirs" show
	assert_show "$RECOVERED" '$path[-2:] == ["sysrq_handle_crash", "panic"]'
	count_branches "$RECOVERED"
	assert_some_branch 'comm == "mixed-work" && to_name == "step_add"'
}
