#!/usr/bin/env bats
# The judge of the decoders, on made-up truth. Branch N goes from N to N + 1; N is one hexadecimal digit.
load ../lib/common

# truth CPU BRANCH...: tracing stops at each "stop", and at the end.
truth() {
	local file=$BATS_TEST_TMPDIR/cpu$1 stops=$BATS_TEST_TMPDIR/stops$1 n
	for n in "${@:2}" stop; do
		if [[ $n == stop ]]; then
			stat -c %s "$file" >>"$stops"
		else
			printf '%b\0\0\0\0\0\0\0' "\\x0$n" "\\x0$((n + 1))" >>"$file"
		fi
	done
}

# judge BRANCH...: as decoded on CPU 0.
judge() {
	local n
	for n; do
		echo "[000] -1.5 $n => $((n + 1))  a => b"
	done | check-branches --coverage "$BATS_TEST_TMPDIR"
}

@test "a window that ends where tracing stopped is exact" {
	truth 0 1 2 3 stop 4
	run -0 judge 2 3
	[[ $output == $'cpu0: 2 branches, 1 runs, 0 wrong, 0 short, 100.00% decoded\nexact' ]]
}

@test "a window that ends early is short" {
	truth 0 1 2 3 4 stop 5
	run -1 judge 1 2
	[[ $output == $'cpu0: 2 branches, 1 runs, 0 wrong, 2 short, 100.00% decoded\nnot exact' ]]
}

@test "a missing branch splits the run and lowers the share" {
	truth 0 1 2 3 4 5
	run -1 judge 2 4 5
	[[ ${lines[0]} == 'cpu0: 3 branches, 2 runs, 0 wrong, 0 short, 75.00% decoded' ]]
}

@test "an invented or reordered branch is wrong" {
	truth 0 1 2 3
	run -1 judge 1 7 3 2
	[[ ${lines[0]} == 'cpu0: 4 branches, 2 runs, 2 wrong, 0 short, 66.66% decoded' ]]
}

@test "a window that starts inside a loop is found" {
	truth 0 1 2 1 2 1 2 1 2 3
	run -0 judge 1 2 1 2 3
}

@test "gaps and other lines are skipped" {
	truth 0 1 2
	run -0 check-branches "$BATS_TEST_TMPDIR" <<-LINES
		# 5 => 6
		 [0] 0 => 1
		[0] 1 => 2
		[0] x5 => 6
		[0] 2   =>   3
	LINES
	[[ ${lines[0]} == 'cpu0: 2 branches, 1 runs, 0 wrong, 0 short' ]]
}

@test "a traced CPU that is not decoded, an untraced one that is, and no input are not exact" {
	run -1 judge
	truth 1 1
	run -1 judge 1
	[[ $output == *'no truth for cpu0'* ]]
	truth 0 1
	run -1 judge 1
	[[ ${lines[1]} == 'cpu1: 0 branches, 0 runs, 0 wrong, 1 short, 0.00% decoded' ]]
}
