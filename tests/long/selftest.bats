#!/usr/bin/env bats
# `lookback selftest` with an outcome flipped, and beside a daemon that holds Intel PT.

load ../lib/vm
load ../lib/selftest

assert_flip_was_found() {
	cat flipped.errors
	assert_facts flipped.json '.result == "failed" and (.file | endswith(".lbk"))' \
		'.branches | .wrong > 0 and .missing > 0 and .right > .expected * 0.8' \
		'.problems[0] == "the decoded path leaves the true one after 0 branches"'
	[[ $(<flipped.status) == 1 ]]
	[[ $(tar -xOf flipped.lbk selftest.json | jq -c .) == "$(jq -c 'del(.file)' flipped.json)" ]]
	assert_fit_to_send flipped.lbk
	(($(lookback dump --branches flipped.lbk | grep -c selftest_path) > 1000))
}

# packets_in_neighbour FILE: how many name an address in the neighbour's code.
packets_in_neighbour() {
	local start end
	IFS='- ' read -r start end _ <neighbour-code
	lookback dump --packets "$1" | grep -oE '\b[0-9a-f]{12,16}\b' | sed 's/^0*//' |
		awk -v start="$start" -v end="$end" 'length == 12 && $0 "" >= start "" && $0 "" < end ""' | wc -l
}

@test "selftest fails when the machine flips one outcome" {
	scenario selftest_flipped
	assert_flip_was_found
}

@test "selftest passes on the trace of a daemon that holds the PMU" {
	scenario selftest_beside
	assert_exact_selftest beside
	assert_facts beside.json '.traced_by == "daemon" and .slowdown == null and .freeze_delay > 0 and .window.duration > 0'
}

@test "that daemon keeps its store, its counters, its rings and its crash marks" {
	local kept='[.pid, .source, .paused, .store, .snapshots, .hook.failed, .crash_loses, .triggers, [.cpus[].state]]'
	scenario selftest_beside
	[[ $(jq -c "$kept" status-after.json) == "$(jq -c "$kept" status-before.json)" ]]
	assert_facts status-after.json '.snapshots.taken == 1 and .hook.run == 1'
	# Rings that had been closed, with the marks in them, would have started anew.
	[[ $(tar -xOf after.lbk manifest.json | jq -c '[.cpus[].started_at]') == \
		"$(tar -xOf before/snapshot.lbk manifest.json | jq -c '[.cpus[].started_at]')" ]]
	run -1 grep -a 'no hardware trace' daemon.log
}

@test "a file that is cut from the daemon's rings has nothing of the task that shared the CPU" {
	scenario selftest_beside
	assert_flip_was_found
	assert_facts flipped.json '.traced_by == "daemon"'
	[[ $(files_with "$SECRET" after.lbk) ]]
	lookback timeline after.lbk --json | jq -e --arg path "/$SECRET" 'any(.tasks[]; .task.cgroup == $path)'
	(($(packets_in_neighbour after.lbk) > 0 && $(packets_in_neighbour flipped.lbk) == 0))
}

@test "trace hardware that cannot be tested is an error with a remedy, and no pass" {
	scenario selftest_refused
	[[ $(<blind.status) == 1 && $(<blind.errors) == *"with its Trace= would not see the workload"*"lookback pause"* ]]
	[[ $(<taken.status) == 1 && $(<taken.errors) == *"another program has the trace hardware"*--socket* ]]
	[[ ! -s blind.json && ! -s taken.json ]]
}

@test "a daemon's address filter is refused, and a ring that loses the path is named after three tries" {
	scenario selftest_unfit
	[[ $(<filtered.status) == 1 && $(<filtered.errors) == *"with its AddressFilter= would not see the workload"* ]]
	assert_facts overwritten.json '.result == "failed" and .branches.wrong == 0' \
		'any(.problems[]; startswith("a ring no longer held the path"))'
	[[ $(grep -c 'peek .*not stored' overwritten.log) == 3 ]]
}
