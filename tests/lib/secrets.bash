# shellcheck shell=bash
# Plants a secret in running programs, and looks for it in what Lookback writes. Plain bash.

SECRET=Zq7-hunter2-xK9w-4111-Vb3
# It lies beside generated code, so a traced snapshot may have it. A trim may not.
CONSTANT=Jm5-beside-the-code-Tt8

# start_keepers [COMMAND...]: COMMAND is a prefix. Each keeper is named for its mode.
# shellcheck disable=SC2120 # scenarios pass one
start_keepers() {
	local mode
	for mode in plain exec-heap exec-all; do
		TOKEN=$SECRET start_workload "$@" secret-keeper $mode "$SECRET" "$CONSTANT"
	done
	TOKEN=$SECRET start_workload "$@" secret-keeper-execstack exec-stack "$SECRET" "$CONSTANT"
}

# Every eight bytes of a text, also as the word that they would be printed as.
pieces_of() {
	local at
	for ((at = 0; at + 8 <= ${#1}; at++)); do
		echo "${1:at:8}"
		printf %s "${1:at:8}" | od -An -tx8 | tr -d ' '
	done
}

# files_with TEXT PATH...: names the files there whose unpacked bytes hold a piece of it.
files_with() {
	local file pieces
	pieces=$(pieces_of "$1")
	find "${@:2}" -type f ! -empty | while read -r file; do
		zstd -dcfq "$file" | LC_ALL=C grep -acF "$pieces" >/dev/null && echo "$file" && continue
		[[ ${PIPESTATUS[*]} == '0 1' ]] || { echo "cannot search $file" >&2 && return 1; }
	done
}

# assert_nowhere TEXT PATH...
assert_nowhere() {
	local found
	ls -d "${@:2}" >/dev/null
	found=$(files_with "$@")
	[[ ! $found ]] || { echo "$1 is in $found" && false; }
}

# pass_on FILE FOLDER [FILTER...]: makes the folder, with a trim and every export in it.
pass_on() {
	local format
	mkdir "$2"
	lookback trim "$1" -o "$2/trim" "${@:3}"
	for format in perfetto svg folded perf; do
		lookback export "$1" --format $format -o "$2/$format" "${@:3}"
	done
}

# assert_private FILE KIND...: the kinds of private data that `show` lists.
assert_private() {
	local kinds
	kinds=$(lookback show --json "$1" | jq -r '.private_data | join(" ")')
	[[ $kinds == "${*:2}" ]] || { echo "$1 holds: $kinds" && false; }
}
