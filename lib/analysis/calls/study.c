#include "lib/analysis/calls/study.h"

#include <assert.h>

void function_study_done(struct function_study *study)
{
	call_profile_done(&study->median.profile);
	call_profile_done(&study->slowest.profile);
	call_profile_done(&study->longest_cut.profile);
	call_list_done(&study->list);
}

static int enter(void *context, struct thread *thread UNUSED, struct call *call)
{
	return call_profile_enter(context, call);
}

static int leave(void *context, struct thread *thread UNUSED, struct call *call)
{
	call_profile_leave(context, call);
	return 0;
}

/* All of the call, whatever made it pass. */
static int profile(struct reader *reader, const struct call_record *record, struct studied_call *studied,
		   struct error *error)
{
	const struct call_visitor visitor = {.context = &studied->profile, .enter = enter, .leave = leave};
	struct query query = query_all(reader->recording);

	studied->record = record;
	query.call = &record->id;
	return reader_replay(reader, &query, &visitor, error);
}

static void find_rival(const struct recording *recording, const struct studied_call *studied,
		       const struct path_node *stop, struct task_name *name)
{
	const struct recording_cpu *cpu = &recording->cpus[recording_cpu_index(recording, stop->cpu)];
	const struct task_switch *rival = NULL;
	uint64_t longest = 0;

	for (size_t i = recording_switch_at(cpu, stop->longest.from);
	     i < cpu->switch_count && cpu->switches[i].in_time < stop->longest.until; i++) {
		uint64_t until = i + 1 < cpu->switch_count ? cpu->switches[i + 1].out_time : TIME_NEVER;
		uint64_t time = saturating_sub(MIN(until, stop->longest.until),
					       MAX(cpu->switches[i].in_time, stop->longest.from));

		if (time > longest && cpu->switches[i].task.tid != studied->record->task.tid) {
			longest = time;
			rival = &cpu->switches[i];
		}
	}
	if (rival && rival->task.tid > 0)
		task_name_at(recording, rival->task, MAX(rival->in_time, stop->longest.from) + longest, name);
}

static int explain(struct reader *reader, const struct call_record *record, const struct call_profile *usual,
		   struct studied_call *studied, struct error *error)
{
	int r = profile(reader, record, studied, error);

	if (r >= 0)
		r = call_causes_find(&studied->profile, usual, studied->causes);
	if (r < 0)
		return r;
	studied->cause_count = (size_t)r;
	for (size_t i = 0; i < studied->cause_count; i++)
		if (studied->causes[i].kind == CAUSE_PREEMPTED)
			find_rival(reader->recording, studied,
				   &studied->profile.nodes[studied->causes[i].stop], &studied->rivals[i]);
	return 0;
}

int function_study_make(struct reader *reader, const struct query *query, struct call_subject subject,
			struct function_study *study, struct error *error)
{
	static const struct call_profile nothing;
	const struct call_ranking *ranking = &study->ranking;

	assert(subject.name);

	int r = call_list_find(reader, query, subject, &study->list, error);

	if (r < 0)
		return r;
	study->ranking = call_list_rank(&study->list);
	if (ranking->whole_count)
		r = profile(reader, call_percentile(ranking->whole, ranking->whole_count, 50), &study->median,
			    error);
	/* A single call is its own median, and is explained as a whole. */
	if (r >= 0 && ranking->whole_count)
		r = explain(reader, ranking->whole,
			    ranking->whole_count > 1 ? &study->median.profile : &nothing, &study->slowest,
			    error);
	if (r >= 0 && ranking->cut_count)
		r = explain(reader, ranking->cut, &study->median.profile, &study->longest_cut, error);
	return r;
}
