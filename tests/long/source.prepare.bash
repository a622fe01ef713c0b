# shellcheck shell=bash
# A real program from Clang: lookback itself. The guest has it at /out/programs.

mkdir -p "$VM_RESULTS"/{programs,clang}
(cd "$VM_RESULTS/clang" && "$SOURCE_ROOT/configure" -q CC=clang CFLAGS='-O2 -g' && make -s -j "$(nproc)" lookback)
cp "$VM_RESULTS/clang/lookback" "$VM_RESULTS/programs/lookback-clang"
cp "$BUILD/lookback" "$VM_RESULTS/programs/lookback-gcc"
