#!/usr/bin/env bats
# dump, on the snapshot that tests/unit/write-incident.c describes.

load ../lib/common

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	"$BUILD/tests/unit/write-incident" intel_pt >traced.lbk
	"$BUILD/tests/unit/write-incident" sampling >sampled.lbk
}

@test "--by-time merges the CPUs, and marks lines whose place is not known" {
	lookback dump --branches --by-time traced.lbk | cut -d' ' -f1,2 | uniq | diff - <(
		cat <<-'END'
			[000] -0.000180000~
			[002] -0.000100000
			[002] -0.000080000
			[002] -0.000070000~
			[000] -0.000051000
			[000] -0.000050000
			[000] -0.000048000~
			[002] -0.000040000
			[002] -0.000036000
			[002] -0.000030000
			[002] -0.000020000
			[000] +0.000010000~
			[002] +0.000010000~
		END
	)
	lookback dump --branches --by-time --cpu 2 traced.lbk | diff - <(lookback dump --branches --cpu 2 traced.lbk)
}

@test "--by-time changes only the order, and JSON has the marks of the text" {
	for listing in --branches --instructions; do
		lookback dump "$listing" --json traced.lbk | jq -s 'sort_by(.time, .cpu)' >expected
		lookback dump "$listing" --json --by-time traced.lbk >merged
		jq -s 'map(del(.unordered))' merged | diff - expected
		jq .unordered merged |
			diff - <(lookback dump "$listing" --by-time traced.lbk | awk '{ print $2 ~ /~$/ ? "true" : "false" }')
	done
}

@test "samples have exact times, and no mark" {
	lookback dump --samples --json --by-time sampled.lbk | jq -e '.time == -170000 and (has("unordered") | not)'
}

@test "a time filter keeps both of its ends" {
	lookback dump --branches --json --from -80us --until -48us traced.lbk |
		diff - <(lookback dump --branches --json traced.lbk | jq -c 'select(.time >= -80000 and .time <= -48000)')
}
