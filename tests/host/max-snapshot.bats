#!/usr/bin/env bats
# MaxSnapshot holds. A command is recorded, so that the rest of the machine has no part in the sizes.

load ../lib/common

setup() {
	require_recording
	cd "$BATS_TEST_TMPDIR" || return
	prepare_daemon
	DAEMON_ARGS+=(--set Source=sampling --set Trace=user --set MaxSnapshot=64K)
}

@test "a snapshot that comes out too large is written again with less, and says so" {
	# This code fits the first attempt's share, but not beside a second of samples.
	head -c 55K /dev/urandom >noise
	run -137 lookbackd "${DAEMON_ARGS[@]}" --set SampleFrequency=5000 -- prlimit --cpu=1 mapped-spin noise
	local files=("$STORE"/*)
	((${#files[@]} == 1 && $(stat -c %s "${files[0]}") <= 64 * 1024))
	tar -xOf "${files[0]}" manifest.json | jq -r '.warnings[]' >warnings
	grep 'left out to fit MaxSnapshot=64 KiB' warnings
	grep '/noise is missing: it was dropped to stay within a size budget' warnings
	(($(tar -xOf "${files[0]}" --wildcards '*/samples' | wc -c) <= 32 * 1024))
	lookback check --json "${files[0]}" | jq -e '.samples > 0 and .errors == 0 and .complete == false and
		any(.holes[]; [.kind, .cause] == ["names", "no-code"])'
}

@test "a journal that alone is too large is cut down, and what ran keeps its names" {
	lookbackd "${DAEMON_ARGS[@]}" --set MaxSnapshot=128K --set WaitStacks=no -- sh -c 'protect-storm 50000 50000; hot-loop 0.2'
	local files=("$STORE"/*)
	((${#files[@]} == 1 && $(stat -c %s "${files[0]}") <= 128 * 1024))
	lookback check "${files[0]}" | grep 'mappings that nothing recorded ran in were left out to fit MaxSnapshot'
	lookback dump --samples "${files[0]}" --comm hot-loop | grep -q ' hot_function+0x'
}
