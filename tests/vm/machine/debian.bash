# shellcheck shell=bash
# Unpacks packages of any Debian release and architecture, from this machine's mirror. Needs no root, installs nothing,
# and leaves the machine's own package lists alone. A TARGET is SUITE/ARCH, such as trixie-backports/amd64.
# For use in `cached`, since apt keeps its state in $scratch.
# shellcheck disable=SC2154 # scratch

host_suite() {
	sed -n 's/^VERSION_CODENAME=//p' /etc/os-release
}

# mirror_labelled LABEL
mirror_labelled() {
	# shellcheck disable=SC2016 # apt's own syntax
	apt-get indextargets --format '$(REPO_URI)' "Label: $1" | sed -n 1p
}

debian_mirror() {
	mirror_labelled Debian | grep . || die "apt knows no Debian mirror; try apt-get update"
}

# configure_apt TARGET DIR: apt is to take this machine for an empty one of that release.
configure_apt() {
	local suite=${1%/*} arch=${1#*/} mirror
	local release=${suite%-backports}
	mirror=$(debian_mirror) || exit
	mkdir -p "$2"/{state/lists,cache/archives}/partial "$2/none"
	touch "$2/state/status"
	{
		printf '%s\n' "$mirror $suite" "$mirror $release" | uniq
		mirror_labelled Debian-Security | sed "s/\$/ $release-security/"
	} | sed 's|.*|deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] & main|' >"$2/sources.list"
	# The hooks would act on this machine's own state.
	cat >"$2/apt.conf" <<-CONF
		#clear APT::Architectures;
		#clear APT::Update::Pre-Invoke;
		#clear APT::Update::Post-Invoke;
		#clear APT::Update::Post-Invoke-Success;
		APT::Architecture "$arch";
		APT::Architectures { "$arch"; };
		APT::Default-Release "/^$suite(-security)?\$/";
		APT::Sandbox::User "$(id -un)";
		Acquire::Languages "none";
		Acquire::GzipIndexes "false";
		Dir::Etc::sourcelist "$2/sources.list";
		Dir::Etc::sourceparts "$2/none";
		Dir::Etc::preferencesparts "$2/none";
		Dir::State "$2/state";
		Dir::State::status "$2/state/status";
		Dir::Cache "$2/cache";
		Dir::Cache::pkgcache "pkgcache.bin";
	CONF
	apt-get -qq -c "$2/apt.conf" update --error-on=any >&2 || die "cannot download the package lists of $1"
}

# apt_of TARGET get|cache ARG...
apt_of() {
	local state=$scratch/apt/$1
	[[ -d $state ]] || configure_apt "$1" "$state"
	LC_ALL=C "apt-$2" -c "$state/apt.conf" "${@:3}"
}

# dependencies_of TARGET PATTERN PACKAGE...: those that match.
dependencies_of() {
	apt_of "$1" cache depends "${@:3}" | awk '$1 ~ /^\|?Depends:$/ { print $2 }' | grep -E "$2"
}

# extract_packages FROM_DIR DIR: uses the packages up. /bin and /lib lead into /usr, as on an installed system.
extract_packages() {
	local name
	mkdir -p "$2"/usr/{bin,sbin,lib,lib64}
	for name in bin sbin lib lib64; do
		ln -sfn "usr/$name" "$2/$name"
	done
	for name in "$1"/*.deb; do
		dpkg-deb --fsys-tarfile "$name" | tar -x --keep-directory-symlink --no-same-owner -C "$2"
		rm "$name"
	done
}

# unpack_packages TARGET DIR PACKAGE...: only those.
unpack_packages() {
	mkdir -p "$scratch/packages"
	(cd "$scratch/packages" && apt_of "$1" get -qq download "${@:3}" >&2) || die "cannot download ${*:3} of $1"
	extract_packages "$scratch/packages" "$2"
}

# unpack_system TARGET DIR PACKAGE...: with all that they depend on.
unpack_system() {
	apt_of "$1" get -qq install --download-only --no-install-recommends "${@:3}" >&2 ||
		die "cannot download ${*:3} of $1"
	extract_packages "$scratch/apt/$1/cache/archives" "$2"
}
