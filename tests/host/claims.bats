#!/usr/bin/env bats
# A short soak: what snapshots claim agrees with the workload's own log, whatever happened before them.
# shellcheck disable=SC2034,SC2154 # disturb uses MISHAPS; run sets stderr

load ../lib/common
load ../lib/claims
load ../lib/members

@test "snapshots of the machine agree with the log" {
	MISHAPS=(reload shrink pause switch_storm process_storm restart_daemon)
	soak machine 1 3
}

@test "snapshots of a cgroup agree with the log" {
	MISHAPS=(reload shrink restart_workload restart_daemon)
	soak cgroup 2 2
}

@test "snapshots of a command agree with the log" {
	MISHAPS=(stall process_storm)
	soak command 3 1
}

@test "the judge finds time from before a ring was opened again, and waits that are too long" {
	local ring size
	start_disturbed machine 4 --set Source=sampling
	wait_until log_is_longer $(($(wc -l <inside.log) + 300))
	lb snapshot -o whole.lbk
	stop_disturbed
	judge_claims whole.lbk

	# As if a reload had started the switch rings again, and the file did not say so.
	unpack whole.lbk
	for ring in members/cpu*/switches; do
		size=$((20 * $(od -An -j6 -N2 -tu2 "$ring")))
		tail -c "$size" "$ring" >newest
		mv newest "$ring"
	done
	# shellcheck disable=SC2016 # jq's variables
	edit_manifest --argjson size "$size" '.cpus[] |= (.started_at as $start |
		.streams.switches += {$size, wrapped: false, from: $start, before: "start"})'
	pack >planted.lbk
	run -1 --separate-stderr judge_claims planted.lbk
	[[ $stderr == *'takes the time of'* ]]

	awk '$1 == "slept" { $6 = $5 } { print }' inside.log >shorter.log
	mv shorter.log inside.log
	run -1 --separate-stderr judge_claims whole.lbk
	[[ $stderr == *'the wait of '*' was '* ]]
}
