# shellcheck shell=bash
# For tests of which code a snapshot has: `load ../lib/samples`, after common.

# Takes a snapshot, and writes the samples of one process to the file `samples`.
dump_samples_of() {
	lookback dump "$(lb snapshot)" --samples --pid "$1" >samples
}

is_sampled_in() {
	dump_samples_of "$1" && grep -q "$2" samples
}

# Makes a mount namespace that lasts until stop_workloads. The array INSIDE is a command that execs another there.
start_mount_namespace() {
	unshare --mount true || cannot_run "this user cannot make a mount namespace"
	start_workload unshare --mount sh -c 'echo ready; exec sleep infinity'
	# shellcheck disable=SC2034 # the tests use it
	INSIDE=(nsenter --target "$WORKLOAD_PID" --mount)
}
