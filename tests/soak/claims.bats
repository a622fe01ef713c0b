#!/usr/bin/env bats
# What snapshots claim agrees with the workload's own log, through hundreds of mishaps. SOAK_SEED chooses others.

load ../lib/common
load ../lib/claims

@test "60 snapshots of the machine agree with the log" {
	soak machine "${SOAK_SEED:-11}" 60
}

@test "60 snapshots of a cgroup agree with the log" {
	soak cgroup "${SOAK_SEED:-12}" 60
}

@test "30 snapshots of a command agree with the log" {
	soak command "${SOAK_SEED:-13}" 30
}
