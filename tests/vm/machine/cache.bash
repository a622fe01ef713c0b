# shellcheck shell=bash
# Downloads and builds the parts of the emulated machine, each once, into a cache outside the checkout.

cache=$(realpath -m "${PTVM_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ptvm}")
PATH=$PATH:/usr/sbin:/sbin
# shellcheck source=debian.bash
source "$(dirname "${BASH_SOURCE[0]}")/debian.bash"

# shellcheck disable=SC2034 # for those who source this
declare -A kernel_suites=([6.1]=bookworm [6.12]=trixie [newest]=trixie-backports)

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

fingerprint() {
	cat "$@" | sha256sum | cut -c 1-16
}

# cached PATH COMMAND...: unless PATH exists, runs COMMAND with one more argument, the file or folder to
# make, which then becomes PATH. COMMAND may use the folder $scratch.
cached() {
	local path=$1 scratch=$cache/scratch
	[[ ! -e $path ]] || return 0
	mkdir -p "$cache"
	(
		flock 9
		[[ ! -e $path ]] || exit 0
		rm -rf "$scratch"
		mkdir "$scratch"
		"${@:2}" "$scratch/result"
		mv "$scratch/result" "$path"
		rm -rf "$scratch"
	) 9>"$cache/lock"
}

kernel_release() {
	ls "$1/lib/modules"
}

# fetch_kernel TARGET DIR: the current one of that Debian release. Newer images are split into several packages.
fetch_kernel() {
	local image parts release
	image=$(dependencies_of "$1" '^linux-image-[0-9]' "linux-image-${1#*/}") || die "$1 has no kernel"
	mapfile -t parts < <(dependencies_of "$1" '^linux-(base|binary|modules)-[0-9]' "$image")
	unpack_packages "$1" "$2" "$image" "${parts[@]}"
	release=$(kernel_release "$2")
	depmod -b "$2" "$release"
	ln -sr "$(find "$2" -type f -name 'vmlinuz*' -print -quit)" "$2/vmlinuz"
	echo "$1" >"$2/target"
}

# copy_modules KERNEL_DIR DIR MODULE...: with what they need, named so that they sort in the order of loading.
copy_modules() {
	local n=10 module
	mkdir -p "$2"
	modprobe -d "$1" -S "$(kernel_release "$1")" --show-depends -a "${@:3}" |
		sed -n 's/^insmod \(.*[^ ]\) *$/\1/p' | awk '!seen[$0]++' |
		while read -r module; do
			n=$((n + 1))
			xz -dcf "$module" >"$2/$n.ko"
		done
}

# build_initrd KERNEL_DIR INIT OUTPUT
build_initrd() {
	local tree=$scratch/tree
	unpack_packages "$(<"$1/target")" "$scratch/busybox" busybox-static
	mkdir -p "$tree/bin"
	cp "$scratch/busybox/bin/busybox" "$tree/bin"
	cp "$2" "$tree/init"
	copy_modules "$1" "$tree/modules" virtio_pci 9pnet_virtio 9p overlay
	copy_modules "$1" "$tree/disk-modules" virtio_blk ext4
	(cd "$tree" && find . | cpio -o -H newc --quiet) >"$3"
}

qemu_series() {
	qemu-system-x86_64 --version 2>/dev/null | sed -n 's/^QEMU emulator version \([0-9]*\.[0-9]*\).*/\1/p'
}

# build_plugin SOURCE_DIR OUTPUT
build_plugin() {
	local glib qemu
	qemu=$(qemu_series)
	read -ra glib < <(pkg-config --cflags glib-2.0)
	cc -O2 -flto -g -Wall -Wextra -Werror -shared -fPIC -fno-semantic-interposition -DQEMU_MAJOR="${qemu%.*}" \
		"${glib[@]}" "$1"/*.c -o "$2"
}
