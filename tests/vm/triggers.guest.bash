# shellcheck shell=bash
# shellcheck source=../lib/triggers-guest.bash
source "$SOURCE_ROOT/tests/lib/triggers-guest.bash"

scenario_prompt() {
	cp "$BUILD/tests/workloads/incident" .
	start_watching --set RingSize=8M <<-CONF
		[Trigger process-crash]
		Enabled=yes
		[Trigger warning]
		Enabled=yes
		[Trigger oops]
		Enabled=yes
		[Trigger oom-kill]
		Enabled=yes
		[Trigger hung-task]
		Enabled=yes
	CONF
	taskset -c 1 ./incident crash || keep process-crash
	make_trouble warn 0
	keep warning
	make_trouble oops 0 || keep oops
}
