# shellcheck shell=bash
# shellcheck source=../lib/combinations.bash
source "$SOURCE_ROOT/tests/lib/combinations.bash"

# Every source with every scope, without options and with them. The soak test tries every set of options.
scenario_combinations() {
	local name
	for name in {auto,intel_pt,sampling,coresight}-{both,kernel,user}-{plain,noretcomp+cyc+filter+cgroup} \
		intel_pt-user-noretcomp+cyc+cgroup sampling-both-cgroup; do
		try_combination "$name"
	done
}
