# shellcheck shell=bash
# machine: --timeout 7200
# timeout: 7000
# shellcheck source=../lib/combinations.bash
source "$SOURCE_ROOT/tests/lib/combinations.bash"

scenario_combinations() {
	local name options
	for options in {,+noretcomp}{,+cyc}{,+filter}{,+cgroup} +plain; do
		for name in {auto,intel_pt,sampling,coresight}-{both,kernel,user}; do
			try_combination "$name-${options#+}"
		done
	done
}
