# shellcheck shell=bash
# What the tests of debug files share. They record a stripped mangled-names, whose build id is fixed.

export PROGRAM=$BUILD/tests/workloads/mangled-names
PROGRAM_ID=00112233445566778899aabbccddeeff00112233

# Prints where the program's debug file goes under the root ./symfs, and makes the folder.
by_build_id() {
	local folder=symfs/usr/lib/debug/.build-id/${PROGRAM_ID:0:2}
	mkdir -p "$folder"
	echo "$folder/${PROGRAM_ID:2}.debug"
}

# install_debug_file BINARY [OBJCOPY_ARG...]
install_debug_file() {
	objcopy --only-keep-debug "${@:2}" "$1" "$(by_build_id)"
}
