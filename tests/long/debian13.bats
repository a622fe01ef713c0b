#!/usr/bin/env bats
# What a newcomer does, in a fresh Debian 13 root from this machine's mirror. Needs root.
load ../lib/common

setup_file() {
	export ROOT=$BATS_FILE_TMPDIR/root
}

setup() {
	((EUID == 0)) || cannot_run "debootstrap needs root"
	hash debootstrap || cannot_run "no debootstrap"
	git -C "$SOURCE_ROOT" rev-parse HEAD >/dev/null || cannot_run "not a git checkout"
	[[ -d $ROOT/src ]] || make_root
}

make_root() {
	local mirror
	mirror=$(source "$SOURCE_ROOT/tests/vm/machine/cache.bash" && debian_mirror)
	unshare --mount debootstrap --variant=minbase --force-check-gpg trixie "$ROOT" "$mirror" >/dev/null
	apt-config dump | sed -En '/^Acquire::(https?::|Check-)/p' >"$ROOT/etc/apt/apt.conf.d/mirror"
	printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$ROOT/usr/sbin/policy-rc.d" # starts no service
	mkdir "$ROOT/src"
	git -C "$SOURCE_ROOT" ls-files -z | tar -c -C "$SOURCE_ROOT" --null -T - | tar -x -C "$ROOT/src"
}

# in_root [NAME=VALUE]... COMMAND...: not by chroot, in which build-module could make no user namespace.
in_root() {
	# shellcheck disable=SC2016 # the new shell expands them
	env -i HOME=/root LANG=C.UTF-8 PATH=/usr/sbin:/usr/bin unshare --mount sh -ec \
		'mount -B "$0" "$0"; cd "$0"; for dir in dev proc sys; do mount -R /$dir $dir; done
		pivot_root . mnt; umount -l /mnt; exec env -C /src "$@"' "$ROOT" "$@" 3>&-
}

@test "it builds without a warning" {
	in_root ./bootstrap build --enable-werror
}

@test "the demo records emulated Intel PT" {
	run -0 in_root ./bootstrap demo --vm
	[[ $output == *' intel_pt'* && $output == *'outer_caller > inner_caller > hot_function'* ]]
	[[ ${lines[-1]} == ok* ]]
}

@test "the unit and vm suites pass, and nothing is skipped" {
	in_root ./bootstrap packages machine tests
	run -0 in_root CI=true "VM_KERNEL=${VM_KERNEL:-6.12}" tests/run unit vm
	[[ ${lines[-1]} =~ ^[0-9]+\ passed,\ 0\ failed$ ]]
}

@test "every package that bootstrap names exists, and they suffice to build the Debian packages" {
	in_root ./bootstrap packages package
	in_root DEB_BUILD_OPTIONS='nocheck noopt' dpkg-buildpackage -b --no-sign
	in_root sh -c 'apt-get --simulate install ../lookback_*.deb ../lookbackd_*.deb'
	in_root ./bootstrap packages cross fuzz lint
}
