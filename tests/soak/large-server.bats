#!/usr/bin/env bats
# 10,000 processes of 200 libraries each keep their names under the default settings, and the daemon its budgets.
# It takes 3 GiB of memory.

load ../lib/common
load ../lib/samples
load ../lib/processes

@test "forked workers that were there before the daemon" {
	serve before fork 10000
}

@test "forked workers that come after it" {
	serve after fork 10000
}

@test "workers with addresses of their own that were there before the daemon" {
	serve before exec 10000
}

@test "workers with addresses of their own that come after it" {
	serve after exec 10000
}
