# shellcheck shell=bash
# Builds the programs whose functions arm64.guest.bash times.

programs=$VM_RESULTS/arm64/programs
workloads=$SOURCE_ROOT/tests/workloads

mkdir -p "$programs"
aarch64-linux-gnu-strip -o "$programs/c++" "$CROSS_BUILD/tests/workloads/unruly-calls"
aarch64-linux-gnu-gcc -I "$SOURCE_ROOT" -o "$programs/odd" "$workloads"/odd-functions.[cS]
GOARCH=arm64 GOCACHE=$BATS_RUN_TMPDIR/go-cache go build -o "$programs/go" "$workloads/unruly-calls.go"
