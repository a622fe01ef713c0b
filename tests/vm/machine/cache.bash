# shellcheck shell=bash
# Downloads and builds the parts of the emulated machine, each once, into a cache outside the checkout.

cache=$(realpath -m "${PTVM_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ptvm}")
PATH=$PATH:/usr/sbin:/sbin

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

# dependencies_of PACKAGE PATTERN
dependencies_of() {
	LC_ALL=C apt-cache depends "$1" | awk '$1 == "Depends:" { print $2 }' | grep -E "$2"
}

# unpack_packages DIR PACKAGE...: downloads them, and installs nothing.
unpack_packages() (
	mkdir -p "$1"
	cd "$1" || exit
	apt-get -qq -o APT::Sandbox::User="$(id -un)" download "${@:2}" >&2 ||
		die "cannot download ${*:2}; try apt-get update"
	for package in ./*.deb; do
		dpkg-deb -x "$package" .
		rm "$package"
	done
	[[ -d lib ]] || ln -s usr/lib lib
)

kernel_release() {
	ls "$1/lib/modules"
}

# fetch_kernel SERIES DIR
fetch_kernel() {
	local meta=linux-image-$1-amd64 image
	[[ $1 != 6.1 ]] || meta=linux-image-amd64
	image=$(dependencies_of "$meta" "^linux-image-$1\.") || die "apt has no Linux $1; try apt-get update"
	unpack_packages "$2" "$image"
	depmod -b "$2" "$(kernel_release "$2")"
	ln -s "boot/vmlinuz-$(kernel_release "$2")" "$2/vmlinuz"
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
	unpack_packages "$scratch/busybox" busybox-static
	mkdir -p "$tree/bin"
	cp "$scratch/busybox/bin/busybox" "$tree/bin"
	cp "$2" "$tree/init"
	copy_modules "$1" "$tree/modules" virtio_pci 9pnet_virtio 9p overlay
	copy_modules "$1" "$tree/disk-modules" virtio_blk ext4
	(cd "$tree" && find . | cpio -o -H newc --quiet) >"$3"
}

# build_plugin SOURCE_DIR OUTPUT
build_plugin() {
	local glib
	read -ra glib < <(pkg-config --cflags glib-2.0)
	cc -O2 -flto -g -Wall -Wextra -Werror -shared -fPIC "${glib[@]}" "$1"/*.c -o "$2"
}
