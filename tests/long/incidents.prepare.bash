# shellcheck shell=bash
go build -o "$VM_RESULTS/incidents/go-server" "$SOURCE_ROOT/tests/workloads/caught-fault.go"
