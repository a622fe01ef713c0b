# shellcheck shell=bash
# For the tests of source lines: programs as their authors would build them, and where their marked lines are.

SHOP=$SOURCE_ROOT/tests/workloads/shop.cc
LEDGER=$SOURCE_ROOT/tests/workloads/ledger.rs

# build_shop OUTPUT COMPILER [FLAG...]
build_shop() {
	"$2" -std=c++17 -O2 -g -Wl,--build-id "${@:3}" "$SHOP" -o "$1"
}

build_ledger() {
	rustc -C opt-level=2 -g "$LEDGER" -o "$1"
}

# marked FILE COMMENT: the number of the line that ends in this comment.
marked() {
	grep -nE "(//|/\*) $2( \*/)?\$" "$1" | cut -d: -f1
}

assert_fits_screen() {
	(($(wc -l <"$1") <= 40)) || { cat "$1" && return 1; }
}
