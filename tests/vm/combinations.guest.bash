# shellcheck shell=bash
# shellcheck source=../lib/combinations.bash
source "$SOURCE_ROOT/tests/lib/combinations.bash"

# Each source, scope and option once. The soak test tries every combination.
scenario_combinations() {
	local name
	for name in {auto-kernel,intel_pt-user,sampling-both,coresight-both}-noretcomp+cyc+filter+cgroup \
		auto-user-plain intel_pt-user-noretcomp+cyc+cgroup; do
		try_combination "$name"
	done
}
