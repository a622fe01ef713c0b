# shellcheck shell=bash
cp "$DEBS"/lookback{,d}_*.deb "$VM_RESULTS/package"
