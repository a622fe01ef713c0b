#!/usr/bin/env bats
# A panic between a snapshot's freeze and its resumption, after a reload and a compaction.
load ../lib/crash

@test "a crash in the middle of a snapshot is recovered exactly, up to the freeze" {
	scenario frozen
	recover compressed --cache cache
	assert_full_rings "$RECOVERED" '.warnings | map(select(test("came during a snapshot"))) | length == 2'
	judge_branches "$RECOVERED"
	assert_show "$RECOVERED" '.crash.message == "Kernel panic - not syncing: in the middle of a snapshot"'
	# The compaction has put the workers' libraries into bundles.
	decode "$RECOVERED" dump --samples --comm worker | grep -q leaf_function
	count_branches "$RECOVERED"
	assert_some_branch 'comm == "mixed-work" && to_name == "step_add"'
}
