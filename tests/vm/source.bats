#!/usr/bin/env bats
load ../lib/vm
@test "x" {
	scenario incidents
}
