#!/usr/bin/env bats
# Other projects' recordings from real CPUs. They are not ours to ship, so these tests skip without them.

load ../lib/common

setup() {
	local folder=${LOOKBACK_RECORDINGS:-$SOURCE_ROOT/../shared/recordings}
	[[ -f $folder/MANIFEST.tsv ]] || skip "no recordings in $folder: set LOOKBACK_RECORDINGS"
	cd "$folder" || return
}

# packets FILE KIND...: prints how many there are of each.
packets() {
	local kind counts=()
	lookback dump --packets "$1" >"$BATS_TEST_TMPDIR/packets"
	for kind in "${@:2}"; do
		counts+=("$(awk -v kind="$kind" '$3 == kind { n++ } END { print n + 0 }' "$BATS_TEST_TMPDIR/packets")")
	done
	echo "${counts[*]}"
}

@test "every sampled recording has as many samples as perf finds" {
	local file wanted
	for file in perf/*.data; do
		wanted=$(awk -v file="$file" '$1 == file { print $2 }' MANIFEST.tsv)
		# No perf at hand reads this one. Its zstd stream holds seven sample records.
		[[ $file != perf/sleep.compressed2.data ]] || wanted=7
		echo "$file: $wanted"
		run -0 lookback check --json "$file"
		jq -e --argjson wanted "$wanted" '.samples == $wanted and .damage == []' <<<"$output"
		[[ $(lookback dump --samples "$file" | grep -c '^\[') == "$wanted" ]]
		lookback show "$file"
	done
}

@test "another machine's kernel is found, on 32 bits too, and gets none of this machine's symbols" {
	local file
	for file in perf/{i686-3.4,armv7.perf_3.14-3.8,callgraph-3.8,remmap-3.2,hybrid_topology}.data; do
		lookback dump --samples --json "$file" |
			jq -es '[.[].stack[] | select(.object == "[kernel]")] | length > 0 and all(.symbol == null)'
	done
}

@test "a real CPU's trace without its code is gaps that name the missing objects" {
	local file=intel-pt/echo-4.14.data
	[[ $(packets "$file" TIP MTC PSB error:) == "12039 2802 10 0" ]]
	run -0 lookback check --json "$file"
	jq -e '.samples == 15 and .branches == 0 and .errors == 0' <<<"$output"
	jq -e '["[kernel]", "/lib64/ld-2.23.so", "/lib64/libc-2.23.so", "/usr/bin/coreutils"] -
		[.gaps[] | select(.cause == "no-code").object] == []' <<<"$output"
}

@test "a real CPU's raw trace is imported with every packet" {
	local file=$BATS_TEST_TMPDIR/raw.lbk
	lookback import --pt intel-pt/raw-packets.pt --cpu-model 6/85/7 -o "$file"
	[[ $(packets "$file" PSB TNT TIP TIP.PGE TIP.PGD error:) == "2 4285 1377 112 112 0" ]]
	lookback check --json "$file" | jq -e '.errors == 0 and [.gaps[].cause] == ["unmapped"]'
}

@test "a real CoreSight trace without its program names that, and a file without bytes says so" {
	local file
	for file in coresight/{etm4-formatted,etm4-four-cpus,ete-raw}.data; do
		lookback check --json "$file" |
			jq -e '.errors == 0 and any(.gaps[]; .cause == "no-code" and (.object | endswith("etm_test_loop")))'
	done
	run -0 lookback check coresight/no-aux-data.data
	[[ $output == *"the file holds no trace bytes"* ]]
}

@test "a real CoreSight trace has as many instructions and ranges as its program ran" {
	local file
	[[ ${LOOKBACK_ARM_SYMFS-} ]] || skip "set LOOKBACK_ARM_SYMFS to a folder with their program at its path"
	for file in coresight/{etm4-formatted,etm4-four-cpus,ete-raw}.data; do
		lookback dump --instructions --symfs "$LOOKBACK_ARM_SYMFS" "$file" | grep -v ' => \| gap: ' >"$BATS_TEST_TMPDIR/ran"
		[[ $(wc -l <"$BATS_TEST_TMPDIR/ran") == 944 ]]
		[[ $(grep -cE '  (b|bl|br|blr|ret|b\.[a-z]+|[ct]bn?z)( |$)' "$BATS_TEST_TMPDIR/ran") == 208 ]]
	done
}
