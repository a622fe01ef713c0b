# shellcheck shell=bash
# The programs that source.guest.bash runs. The guest has them at /out/programs.

# shellcheck source=../lib/source.bash
source "$SOURCE_ROOT/tests/lib/source.bash"

mkdir "$VM_RESULTS/programs"
build_shop "$VM_RESULTS/programs/shop" g++ -pthread
build_shop "$VM_RESULTS/programs/shop-clang" clang++
build_ledger "$VM_RESULTS/programs/ledger"
