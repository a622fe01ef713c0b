# shellcheck shell=bash
# Compares what stock perf makes of an export with what Lookback makes of the snapshot.

# perf_script FOLDER [ARG...]
perf_script() {
	perf script -i "$1" --symfs "$1/symfs" "${@:2}"
}

# assert_perf_agrees FILE MINIMUM: exports it to the folder `export`, and leaves perf's lines in `theirs`.
assert_perf_agrees() (
	set -eo pipefail
	lookback export "$1" --format perf -o export
	perf_script export --itrace=be -F cpu,tid,ip,addr,sym >theirs 2>complaints
	if grep -a 'trace error' theirs complaints; then
		exit 1
	fi
	awk '$5 == "=>" && $3 != "0" && $6 != "0" { print $2, $3, $6 }' theirs | sort -s -k 1,1 >perf-branches
	lookback dump --branches "$1" | awk '$3 != "0" && $5 != "0" { print $1, $3, $5 }' >our-branches
	(($(wc -l <our-branches) >= $2))
	cmp our-branches perf-branches
)
