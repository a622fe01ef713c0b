# shellcheck shell=bash
# Builds release 1.0.0 from the project's history, unless RELEASED_BUILD names a build of it.

released=$VM_RESULTS/release/programs

if [[ ! ${RELEASED_BUILD-} ]]; then
	RELEASED_BUILD=$BATS_RUN_TMPDIR/released
	mkdir "$RELEASED_BUILD"
	git -C "$SOURCE_ROOT" archive 90e5e60 | tar -x -C "$RELEASED_BUILD"
	(cd "$RELEASED_BUILD" && autoreconf --install && ./configure && make -j "$(nproc)" lookback lookbackd) >/dev/null
fi
mkdir "$released"
cp "$RELEASED_BUILD"/lookback{,d} "$released"
