#!/usr/bin/env bats
# What `make install` puts in place: units, manual pages and completion. tests/long/package.bats runs the service.
load ../lib/common

# run_make TARGET DESTDIR. The folders are given here, whatever the build was configured with.
run_make() {
	MAKEFLAGS='' make -s -C "$BUILD" "$1" DESTDIR="$2" prefix=/opt/lb sysconfdir=/opt/etc \
		systemdsystemunitdir=/units lsbhookdir=/opt/lb/lib/lsb/init-functions.d
}

setup_file() {
	export ROOT=$BATS_FILE_TMPDIR/root PAGES=$BATS_FILE_TMPDIR/pages
	# First, so that nothing is built with those folders.
	MAKEFLAGS='' make -s -C "$BUILD"
	run_make install "$ROOT"
	mkdir "$PAGES"
	for page in "$ROOT"/opt/lb/share/man/man?/*; do
		groff -k -t -man -ww -Tutf8 -P-cbou -rLL=78n "$page" >"$PAGES/${page##*/}" 2>>"$ROOT.warnings"
	done
}

commands() {
	lookback --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p'
}

# options_of PROGRAM [COMMAND]
options_of() {
	"$@" --help | grep -E '^ +-' | cut -c 1-26 | grep -oE -- '--[a-z-]+'
}

# names PAGE WORD...
names() {
	local word
	(($# > 1))
	for word in "${@:2}"; do
		grep -qwF -- "$word" "$PAGES/$1" || { echo "$1 does not name $word" && false; }
	done
}

# completed WORD...: prints what bash offers for the last word, or the option that leaves it to readline.
completed() {
	# shellcheck disable=SC2016 # the new shell expands them
	bash -c 'source "$0"
		compopt() { [[ $2 != default && $2 != dirnames ]] || echo "<$2>"; }
		COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) word=${!#}
		read -r _ _ function _ < <(complete -p "$1")
		"$function" "$1" "${word#=}"
		printf "%s\n" "${COMPREPLY[@]}"' "$ROOT/opt/lb/share/bash-completion/completions/$1" "$@" |
		grep . | sort | paste -sd ' '
}

sorted() {
	sort | paste -sd ' '
}

@test "install puts each part in its configured place, and uninstall takes all away" {
	cd "$ROOT"
	[[ $(opt/lb/bin/lookback --version) == "$(lookback --version)" ]]
	[[ $(opt/lb/sbin/lookbackd --version) == "$(lookbackd --version)" ]]
	cmp opt/etc/lookback/lookbackd.conf "$SOURCE_ROOT/conf/lookbackd.conf"
	diff -r opt/lb/share/doc/lookback/docs "$SOURCE_ROOT/docs"
	[[ $(run-parts --lsbsysinit --list opt/lb/lib/lsb/init-functions.d) == */90-lookback ]]
	[[ $(ls units) == "$(cd "$SOURCE_ROOT/systemd" && ls -- *.service *.socket)" ]]
	run -1 grep -rP '^ExecStart=(?!/opt/lb/s?bin/lookback)|/etc/lookback(?<!/opt/etc/lookback)' units
	[[ -z $(find . -type f ! -perm 644 ! -perm 755) ]]

	cp -a "$ROOT" "$BATS_TEST_TMPDIR/root"
	run_make uninstall "$BATS_TEST_TMPDIR/root"
	[[ -z $(find "$BATS_TEST_TMPDIR/root" ! -type d) ]]
}

@test "an edited configuration outlasts install and uninstall" {
	cd "$BATS_TEST_TMPDIR"
	mkdir -p opt/etc/lookback
	echo RingSize=8M >opt/etc/lookback/lookbackd.conf
	run_make install "$PWD"
	run_make uninstall "$PWD"
	[[ $(find . ! -type d) == ./opt/etc/lookback/lookbackd.conf ]]
	[[ $(<opt/etc/lookback/lookbackd.conf) == RingSize=8M ]]
}

@test "systemd finds no fault in the units, and makes the group that they name" {
	cd "$BATS_TEST_TMPDIR"
	mkdir units etc
	for unit in "$ROOT"/units/*; do
		sed "s|^ExecStart=|&$ROOT|" "$unit" >"units/${unit##*/}"
	done
	run -0 env MANPATH="$ROOT/opt/lb/share/man" systemd-analyze verify units/*
	[[ -z $output ]]
	run -0 systemd-sysusers --dry-run --root="$PWD" "$ROOT/opt/lb/lib/sysusers.d/lookback.conf"
	[[ $output == *"Creating group 'lookback'"* ]]
}

@test "the manual pages render without warnings, and only examples pass 80 columns" {
	[[ $(ls "$PAGES") == "$(cd "$SOURCE_ROOT/man" && basename -s .md -- *.md | sort)" ]]
	diff /dev/null "$ROOT.warnings"
	for page in "$ROOT"/opt/lb/share/man/man?/*; do
		name=${page##*/}
		[[ $(lexgrog "$page") == *"\"${name%.*} - "* ]]
		sed '/^\.EX/,/^\.EE/d' "$page"
	done >"$BATS_TEST_TMPDIR/prose"
	groff -k -t -man -Tutf8 -P-cbou -rLL=78n "$BATS_TEST_TMPDIR/prose" >"$BATS_TEST_TMPDIR/text"
	LC_ALL=C.UTF-8 run -1 grep -E '.{81}|\]\([a-z#]|`|\*\*|^ *\| |@include' "$BATS_TEST_TMPDIR/text"
}

@test "the manual pages name every command, option and key" {
	(($(commands | wc -l) >= 8))
	for command in $(commands); do
		grep -qE "^   ([a-z]+(,| and) )*$command\b" "$PAGES/lookback.1"
		mapfile -t options < <(options_of lookback "$command")
		names lookback.1 "${options[@]}"
	done
	mapfile -t options < <(options_of lookbackd)
	names lookbackd.8 "${options[@]}"
	mapfile -t keys < <(sed -n 's/^#\([A-Z][A-Za-z]*\)=.*/\1/p' "$SOURCE_ROOT/conf/lookbackd.conf")
	names lookbackd.conf.5 "${keys[@]}"
	mapfile -t keys < <(sed -n 's/^	{"\([A-Z][A-Za-z]*\)", ".*/\1/p' "$SOURCE_ROOT/daemon/config/triggers.c")
	names lookbackd.conf.5 "${keys[@]}"
	mapfile -t keys < <(sed -n 's/^#\([A-Z][A-Za-z]*\)=.*/\1/p' "$SOURCE_ROOT/conf/gateway.conf")
	names lookback-gateway.8 "${keys[@]}"
	mapfile -t capabilities < <(grep -o 'CAP_[A-Z_]*' "$ROOT/units/lookbackd.service")
	names lookbackd.service.8 "${capabilities[@]}"
}

@test "completion offers the commands and options of --help" {
	[[ $(completed lookback '') == "$(commands | sorted)" ]]
	[[ $(completed lookback t) == 'timeline tree trim' ]]
	[[ $(completed lookback --comm show tr) == 'tree trim' ]]
	[[ $(completed lookback --sock) == --socket ]]
	for command in snapshot selftest dump import; do
		[[ $(completed lookback "$command" --) == "$(options_of lookback "$command" | sorted)" ]]
	done
	[[ $(completed lookbackd --) == "$(options_of lookbackd | sorted)" ]]
}

@test "completion offers values where they are known, and files only where they belong" {
	formats=$(lookback export --help | sed -n 's/^ *--format NAME *//p' | sed -E 's/, | or /\n/g' | sorted)
	[[ $(completed lookback export --format '') == "$formats" ]]
	[[ $(completed lookback export --format = p) == 'perf perfetto' ]]
	[[ $(completed lookback export --format =) == "$formats" ]]
	[[ $(completed lookback check --decoder '') == 'libipt native' ]]
	[[ $(completed lookback show '') == '<default>' ]]
	[[ $(completed lookback snapshot -o '') == '<default>' ]]
	[[ $(completed lookback show --symfs '') == '<dirnames>' ]]
	[[ $(completed lookbackd --config '') == '<default>' ]]
	[[ -z $(completed lookback show --pid '') && -z $(completed lookback status '') ]]
}

@test "completion offers keys, snapshots and hosts as the text that they are" {
	cd "$BATS_TEST_TMPDIR"
	mkdir bin
	# The installed daemon names the configuration of its own build.
	printf '#!/bin/sh\n"%s" --help | sed "s|/[^ ]*\\.conf|%s|"\n' "$BUILD/lookbackd" \
		"$ROOT/opt/etc/lookback/lookbackd.conf" >bin/lookbackd
	chmod +x bin/lookbackd
	[[ $(PATH=$PWD/bin:$PATH completed lookbackd --set Cache) == 'Cache= CacheMax=' ]]

	require_recording
	start_daemon --set Source=sampling
	touch "$STORE/db1-20261225T052921Z-000042-request.lbk"
	[[ $(completed lookback --socket "$SOCKET" fetch db) == db1-20261225T052921Z-000042-request.lbk ]]
}
