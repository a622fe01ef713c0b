# shellcheck shell=bash
# For soaks on the host: `load ../lib/claims`, after common.

# shellcheck source=disturb.bash
source "$(dirname "${BASH_SOURCE[0]}")/disturb.bash"

setup() {
	require_recording
	cd "$BATS_TEST_TMPDIR" || return
	# shellcheck disable=SC2034 # prepare_daemon uses it
	SHARED_CACHE=$BATS_FILE_TMPDIR/cache
}

teardown() {
	stop_disturbed
}

judge_claims() {
	"$SOURCE_ROOT/tests/lib/judge-claims" inside.log outside.log "$@"
}

# soak machine|cgroup|command SEED SNAPSHOTS
soak() {
	local root
	if [[ $1 == cgroup ]]; then
		root=$(findmnt -nt cgroup2 -o TARGET | head -1)
		[[ -w $root ]] || cannot_run "no cgroup can be made"
		# shellcheck disable=SC2034 # start_disturbed uses it
		GROUP=$root/lookback-soak-$BASHPID
	fi
	start_disturbed "$1" "$2" --set Source=sampling
	disturb "$3"
	stop_disturbed
	cat mishaps
	judge_claims ./*.lbk >agreed
	sed 's/^/# agreed: /' agreed >&3
	# A file that claims nothing would pass too.
	jq -e --argjson least $((10 * $3)) '[.runs, .switches, .waits] | min >= $least' agreed
}
