# shellcheck shell=bash
# For the tests of `lookback selftest`. Plain bash.

# shellcheck source=secrets.bash
source "$(dirname "${BASH_SOURCE[0]}")/secrets.bash"

# start_neighbour [COMMAND...]: a busy task with the secret in its name, path and memory. COMMAND is a prefix.
# shellcheck disable=SC2120 # scenarios pass one
start_neighbour() {
	cp "$BUILD/tests/workloads/secret-keeper" "$SECRET-neighbour"
	TOKEN=$SECRET start_workload "$@" "./$SECRET-neighbour" plain "$SECRET" "$SECRET"
}

# assert_facts FILE FILTER...: each jq filter is true of the file.
assert_facts() {
	local filter
	for filter in "${@:2}"; do
		jq -e "$filter" "$1" >/dev/null || { echo "not true: $filter" && cat "$1" && return 1; }
	done
}

# Copies lookback into a folder that is named after the secret, and sets PRIVATE_COPY to that.
make_private_copy() {
	PRIVATE_COPY=$PWD/$SECRET
	mkdir "$PRIVATE_COPY"
	cp "$BUILD/lookback" "$PRIVATE_COPY"
}

# with_secrets COMMAND...: runs it with the secret as the host's name, and in its environment.
with_secrets() {
	# shellcheck disable=SC2016 # the new shell expands them
	TOKEN=$SECRET unshare --uts sh -c 'hostname "$TOKEN" && exec "$@"' sh "$@"
}

# assert_fit_to_send FILE: it holds no secret, and no task, program or image but the workload's and the kernel's.
assert_fit_to_send() {
	assert_nowhere "$SECRET" "$1"
	tar -xOf "$1" manifest.json | jq -e '.host == null and .boot_id == null and .trigger.detail == null'
	(($(tar -tf "$1" | grep -c ^code/) <= 2 + $(tar -xOf "$1" journal | grep -aoF .its_thunks | wc -l)))
	[[ $(tar -xOf "$1" journal | grep -acE '/(usr|lib|tmp|dev)/|\.so\b') == 0 ]]
	lookback dump "$1" --samples --json | jq -se 'length > 0 and all(.task.comm == "lookback")'
}

# assert_exact_selftest NAME: of what selftest-guest.bash left.
assert_exact_selftest() {
	cat "$1.errors"
	assert_facts "$1.json" '.result == "passed" and .source == "intel_pt" and .file == null and .overflows == 0' \
		'.branches | .expected > 25000 and .right == .expected and .wrong == 0 and .missing == 0' \
		'.path | length == 6 and all(.[]; . > 0)' '.samples.right > 0 and .waits.right == .waits.expected'
	[[ $(<"$1.status") == 0 && ! -e $1.lbk ]]
}
