# shellcheck shell=bash
# Loaded by bats files that judge, on the host, what NAME.guest.bash beside them did in the emulated machine.

# shellcheck source=common.bash
source "$(dirname "${BASH_SOURCE[0]}")/common.bash"

# choose_machine KERNEL MITIGATION: for the rest of this test.
choose_machine() {
	VM_KERNEL=$1 VM_MITIGATION=$2 VM_RESULTS=${VM_KEEP:-$BATS_RUN_TMPDIR/vm}/$1-$2
}

choose_machine "${VM_KERNEL:-6.1}" "${VM_MITIGATION:-retpolines}"
VM_FOLDER=$BATS_TEST_DIRNAME
VM_NAME=$(basename "$BATS_TEST_FILENAME" .bats)
CROSS_BUILD=$(realpath -m "${CROSS_BUILD:-$SOURCE_ROOT/build-arm64}")

machine_options() {
	sed -n 's/^# machine: //p' "$1"
}

crashes_kernel() {
	grep -q '^after_crash_' "$1"
}

# Lists this file's guest half, and those of the other files in $VM_FILES that can share its boot.
guest_files() {
	local own=$VM_FOLDER/$VM_NAME.guest.bash file
	echo "$own"
	! crashes_kernel "$own" || return 0
	while read -r file; do
		file=${file%.bats}.guest.bash
		[[ -f $file && ! $file -ef $own && ! -e $VM_RESULTS/$(basename "$file" .guest.bash) ]] || continue
		crashes_kernel "$file" || [[ $(machine_options "$file") != "$(machine_options "$own")" ]] || echo "$file"
	done <<<"${VM_FILES-}"
}

build_modules() {
	local source
	mkdir -p "$VM_RESULTS/modules"
	for source in "$SOURCE_ROOT"/tests/vm/modules/*.c; do
		"$SOURCE_ROOT/tests/vm/build-module" --kernel "$VM_KERNEL" "$source" \
			"$VM_RESULTS/modules/$(basename "$source" .c).ko"
	done
}

prepare_scenarios() {
	# shellcheck source=/dev/null
	[[ ! -f ${1%.guest.bash}.prepare.bash ]] || (source "${1%.guest.bash}.prepare.bash") || true
}

# A guest that dies fails the scenarios that it did not finish, and no others.
boot_machine() {
	local files options file command log=$VM_RESULTS/$VM_NAME/boot.log
	mapfile -t files < <(guest_files)
	mkdir -p "$VM_RESULTS"
	(($(cat "${files[@]}" | grep -cx '# modules: none') == ${#files[@]})) || build_modules
	read -ra options <<<"$(machine_options "${files[0]}")"
	for file in "${files[@]}"; do
		mkdir "$VM_RESULTS/$(basename "$file" .guest.bash)"
		ln -s "$log" "$VM_RESULTS/$(basename "$file" .guest.bash)/machine.log"
		prepare_scenarios "$file"
	done
	# Without page-table isolation, as on newer CPUs, the machine is faster. The other boots have it.
	[[ $VM_KERNEL != 6.1 ]] || ((${#options[@]})) || crashes_kernel "${files[0]}" || options=(--append pti=off)
	printf -v command '%q ' env "BUILD=$BUILD" "VM_SCENARIOS=${VM_SCENARIOS-}" \
		"$SOURCE_ROOT/tests/vm/run-scenarios" "${files[@]}"
	! crashes_kernel "${files[0]}" || options+=(--memory 1280M --on-crash "$command")
	"$SOURCE_ROOT/tests/vm/ptvm" --kernel "$VM_KERNEL" --mitigation "$VM_MITIGATION" --timeout 3600 \
		--out "$VM_RESULTS" --truth "$VM_RESULTS/truth" "${options[@]}" "$command" >"$log" 2>&1 3>&- || true
	sed 's/^/# /' "$log" >&3
}

# The same for a file with the line "# machine: arm64", which has a build of its own.
boot_arm64_machine() {
	local command log=$VM_RESULTS/$VM_NAME/machine.log
	mkdir -p "$VM_RESULTS/$VM_NAME"
	printf -v command '%q ' env "BUILD=$CROSS_BUILD" "VM_SCENARIOS=${VM_SCENARIOS-}" \
		"$SOURCE_ROOT/tests/vm/run-scenarios" "$BATS_TEST_DIRNAME/$VM_NAME.guest.bash"
	"$SOURCE_ROOT/tests/cross/build" "$CROSS_BUILD" >"$log" 2>&1 3>&- || return 0
	prepare_scenarios "$BATS_TEST_DIRNAME/$VM_NAME.guest.bash"
	"$SOURCE_ROOT/tests/cross/armvm" --kernel "$VM_KERNEL" --timeout 3600 --out "$VM_RESULTS" \
		--share "$CROSS_BUILD" "$command" >"$log" 2>&1 3>&- || true
	sed 's/^/# /' "$log" >&3
}

# scenario NAME: boots the machine if it has not run this file yet, requires that scenario_NAME succeeded,
# and changes to the folder with its results.
scenario() {
	local reason dir=$VM_RESULTS/$VM_NAME/$1 machine=vm/ptvm boot=boot_machine
	[[ $(machine_options "$BATS_TEST_DIRNAME/$VM_NAME.guest.bash") != arm64 ]] ||
		machine=cross/armvm boot=boot_arm64_machine
	reason=$("$SOURCE_ROOT/tests/$machine" --check 2>&1) || cannot_run "$reason"
	[[ $1 =~ ${VM_SCENARIOS:-.} ]] || skip "not in VM_SCENARIOS"
	[[ -e $VM_RESULTS/$VM_NAME ]] || "$boot"
	if [[ ! -f $dir/status || $(<"$dir/status") != 0 ]]; then
		tail -n 40 "$dir"/{status,log,daemon.log} "$dir/../machine.log"
		return 1
	fi
	cd "$dir" || return
}

# scenario_of FILE NAME: the same for a scenario of FILE.guest.bash, whose truth may be gone.
scenario_of() {
	VM_NAME=$1 scenario "$2"
}

teardown_file() {
	[[ ${VM_KEEP-} ]] || rm -rf "${VM_RESULTS%/*}"/*/"$VM_NAME"/*/truth
}

# decode SNAPSHOT COMMAND [ARG...]: runs lookback in the snapshot's folder, which holds nothing else.
decode() (
	cd "$1" && lookback "$2" snapshot.lbk "${@:3}"
)

# assert_report SNAPSHOT FILTER...: each jq filter is true of `lookback check --json`.
assert_report() {
	local report filter status=0
	report=$(decode "$1" check --json) || status=$?
	for filter in "$status == 0" '.errors == 0' "${@:2}"; do
		jq -e "$filter" <<<"$report" >/dev/null && continue
		echo "$1: not true: $filter"
		jq -c '.gaps |= .[:10]' <<<"$report"
		return 1
	done
}

# Every CPU's ring of 1 MiB has wrapped, and is decoded from its first PSB to its last byte.
assert_full_rings() {
	assert_report "$1" '.cpus | length == 2' \
		'all(.cpus[]; .wrapped and .trace_bytes > 900000 and .branches > 100000)' \
		'all(.cpus[]; .first_sync < 70000 and .decoded_bytes == .trace_bytes - .first_sync)' "${@:2}"
}

# judge_branches SNAPSHOT [DUMP_ARG...]: prints check-branches' verdict, and fails unless it is "exact".
judge_branches() (
	set -o pipefail
	decode "$1" dump --branches "${@:2}" | check-branches --coverage truth
)

# count_branches SNAPSHOT [FILTER]: keeps each distinct branch once, as "COUNT CPU FROM TO COMM FROM_NAME TO_NAME".
count_branches() (
	set -o pipefail
	decode "$1" dump --branches | "${2:-cat}" | awk '
		function name(field) { sub(/\+[0-9a-fx]+$/, "", field); return field }
		$4 != "=>" || $3 == "0" || $5 == "0" { next } # gaps, and where tracing starts or stops
		{ sub(/\/[-0-9]+$/, "", $6); seen[$1 " " $3 " " $5 " " $6 " " name($(NF - 2)) " " name($NF)]++ }
		END { for (key in seen) print seen[key], key }' >"$BATS_TEST_TMPDIR/branches"
)

# branches_where CONDITION: how many of the counted branches meet an awk condition on the variables cpu,
# from, to, comm, from_name, to_name and in_kernel.
branches_where() {
	awk '{ cpu = substr($2, 2) + 0; from = $3; to = $4; comm = $5; from_name = $(NF - 1); to_name = $NF
		in_kernel = length(from) == 16 && from ~ /^ffff/ }
		'"$1"' { count += $1 }
		END { print count + 0 }' "$BATS_TEST_TMPDIR/branches"
}

assert_some_branch() {
	(($(branches_where "$1") > 0)) || { echo "no branch has $1" && false; }
}

assert_no_branch() {
	(($(branches_where "$1") == 0)) || { echo "$(branches_where "$1") branches have $1" && false; }
}
