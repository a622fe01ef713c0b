# shellcheck shell=bash
# Edits a snapshot's members, in the folder `members`.

unpack() {
	rm -rf members
	mkdir members
	tar -C members -xf "$1"
}

# edit_manifest JQ_ARGUMENT...
edit_manifest() {
	jq "$@" members/manifest.json >edited.json
	mv edited.json members/manifest.json
}

pack() (
	cd members || return
	shopt -s nullglob
	"$BUILD/tests/unit/pack-members" manifest.json journal cpu*/* code/*
)
