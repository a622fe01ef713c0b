# shellcheck shell=bash
# shellcheck source=../lib/triggers-guest.bash
source "$SOURCE_ROOT/tests/lib/triggers-guest.bash"

has_saved_crashes() {
	local files=("$STORE"/*-process-crash.lbk)
	[[ -e ${files[0]} ]] && ((${#files[@]} == $1))
}

scenario_incidents() {
	local program count=0
	start_watching --set RingSize=2M <<-CONF
		[Trigger process-crash]
		Enabled=yes
		[Trigger oops]
		Enabled=yes
		[Trigger exit]
		Type=tracepoint
		Tracepoint=sched:sched_process_exit
		Filter=comm == "bad-request"
	CONF
	start_workload taskset -c 0 sh -c 'echo ready; while sleep 0.2; do :; done'
	for program in shop shop-clang ledger; do
		cp "/out/programs/$program" .
		(ulimit -Sc "$([[ $program == shop ]] && echo unlimited || echo 0)" && exec taskset -c 1 "./$program") || true
		wait_until has_saved_crashes $((++count))
		export_newest "$program"
	done
	cp core* "$OUT/shop.core"
	taskset -c 1 bad-request
	keep exit
	make_trouble oops 0 || keep oops
}

scenario_sampled() {
	start_watching --set Source=sampling <<<$'[Trigger oops]\nEnabled=yes'
	make_trouble oops 0 || keep oops
}
