# shellcheck shell=bash
# An arm64 program of our own, its true path, and CoreSight trace of that.

# make_arm_program FOLDER: leaves arm-program there, and in `path` the address of each instruction that it ran.
make_arm_program() {
	ARM=$1
	[[ ! -s $ARM/path ]] || return 0
	hash aarch64-linux-gnu-gcc qemu-aarch64 || cannot_run "no arm64 compiler or qemu-user"
	aarch64-linux-gnu-gcc -O1 -static -nostdlib -no-pie -fno-pie -Wl,--build-id -o "$ARM/arm-program" \
		"$SOURCE_ROOT/tests/data/arm-program.c"
	# QEMU 7.2 knows the first name, and QEMU 10 the second.
	QEMU_SINGLESTEP=1 QEMU_ONE_INSN_PER_TB=1 qemu-aarch64 -d exec,nochain -D "$ARM/log" "$ARM/arm-program"
	sed -n 's|^Trace [^[]*\[[0-9a-f]*/0*\([0-9a-f]*\)/.*|\1|p' "$ARM/log" >"$ARM/path"
	(($(wc -l <"$ARM/path") > 10000))
}

# encode_etm KIND OUTPUT [OPTION...]
encode_etm() {
	"$SOURCE_ROOT/tests/lib/etm/encode" "$1" "$ARM/arm-program" "$ARM/path" "${@:2}"
}

# decoded_path FILE [ARG...]
decoded_path() {
	lookback dump --instructions "$@" | awk '$3 ~ /^[0-9a-f]+$/ && $4 != "=>" { print $3 }'
}

# assert_end_of_path LEAST FILE [ARG...]: at least so many instructions, and not all, up to the very last.
assert_end_of_path() {
	local count
	decoded_path "${@:2}" >"$BATS_TEST_TMPDIR/end"
	count=$(wc -l <"$BATS_TEST_TMPDIR/end")
	echo "$count instructions"
	((count >= $1 && count < $(wc -l <"$ARM/path")))
	tail -n "$count" "$ARM/path" | cmp - "$BATS_TEST_TMPDIR/end"
}
