# shellcheck shell=bash
# The arm64 system that the cross build links against, and that is the root of the arm64 machine.

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
# shellcheck source=../vm/machine/cache.bash
source "$root/tests/vm/machine/cache.bash"

# The libraries that configure names, but for libipt, which Debian has for x86 only. Then what scenarios run.
sysroot_packages() {
	grep -oE '\blib[a-z0-9-]+-dev\b' "$root/configure.ac" | grep -vx libipt-dev | LC_ALL=C sort -u
	printf '%s\n' libc6-dev base-files bash coreutils dash diffutils findutils grep jq mount procps sed util-linux
}

make_sysroot() {
	local packages link
	mapfile -t packages < <(sysroot_packages)
	echo "Downloading an arm64 system to $cache" >&2
	unpack_system "$(host_suite)/arm64" "$1" "${packages[@]}"
	# An absolute link would lead out of the sysroot.
	find "$1" -type l -lname '/*' -print0 | while read -rd '' link; do
		ln -sfnr "$1$(readlink "$link")" "$link"
	done
}

# Of this machine's release, to match its cross compiler.
sysroot=$cache/arm64-$(host_suite)-$(fingerprint <(sysroot_packages))
cached "$sysroot" make_sysroot
