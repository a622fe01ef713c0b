#include "lib/analysis/samples/waits.h"

#include "lib/analysis/near-names.h"
#include "lib/analysis/samples/busy.h"
#include "lib/model/switch-index.h"

static int compare_groups(const void *left, const void *right)
{
	const struct wait_group *a = left, *b = right;

	return a->longest != b->longest ? COMPARE(b->longest, a->longest)
					: COMPARE(a->sample->origin.time, b->sample->origin.time);
}

struct search {
	struct reader *reader;
	const struct query *query;
	struct call_subject subject;
	struct syscall_finder *syscalls;
	struct switch_index switches;
	uint64_t end; /* of what the file knows */
	struct profile *profile;
};

static void search_done(struct search *search)
{
	switch_index_done(&search->switches);
}

static uint64_t woken_at(const struct search *search, const struct perf_sample *sample)
{
	const struct switch_in *next =
		switch_index_after(&search->switches, sample->origin.tid, sample->origin.time);

	return next ? next->time : TIME_NEVER;
}

/* A task's last switch is no wait. */
static bool wants_stack(const struct search *search, const struct frame *frames, size_t count,
			const char *syscall)
{
	const struct call_subject *subject = &search->subject;
	bool wanted = !subject->name || (subject->is_syscall && syscall && streq(subject->name, syscall));

	for (size_t i = 0; i < count; i++) {
		const char *name = frames[i].place.label->text;

		if (streq(name, "do_task_dead"))
			return false;
		wanted = wanted || (!subject->is_syscall && name_matches(subject->name, name));
	}
	return wanted;
}

/* A task that is moved out of the recorded cgroup wakes unseen. */
static bool may_have_left_scope(const struct search *search, const struct task_name *name)
{
	const struct recording *recording = search->query->recording;

	return recording->manifest.recorder.scope &&
	       history_membership(recording->history, name->task.tid, search->end, NULL).cgroup_id !=
		       name->membership.cgroup_id;
}

static int add_wait(const struct search *search, const struct perf_sample *sample)
{
	const struct query *query = search->query;
	uint64_t start = sample->origin.time, woken = woken_at(search, sample);
	struct frame frames[FRAMES_MAX];
	struct task_name name;

	if (start >= search->end || woken < query->from || start > query->until ||
	    !track_holds(&query->recording->all_switches, (struct time_span){start, MIN(woken, search->end)}))
		return 0;
	task_name_of_sample(query->recording, sample, &name);
	if (!query_has_task(query, &name) || (woken == TIME_NEVER && may_have_left_scope(search, &name)))
		return 0;

	size_t count = symbolize_sample(search->reader->symbolizer, sample, frames);
	uint64_t length = MIN(woken, search->end) - start;
	const char *syscall = syscall_of_sample(search->syscalls, sample, frames, count);

	count = symbolize_add_inlined(search->reader->symbolizer, sample, frames, count);
	if (!wants_stack(search, frames, count, syscall))
		return 0;

	struct profile *profile = search->profile;
	struct profile_node *node = profile_tagged_thread(profile, &name);

	node = profile_child(profile, node, names_text(&profile->names, NAME_NOTE, syscall ?: ""));
	node = profile_add_stack(profile, node, query->recording, frames, count, length);
	if (!node)
		return -ENOMEM;
	return node->example && node->example_weight >= length ? 0
							       : profile_set_example(node, sample, length);
}

static int add_cpu(void *context, const struct recording_cpu *cpu)
{
	int r = 0;

	for (size_t i = 0; i < cpu->wait_count && r >= 0; i++)
		r = add_wait(context, &cpu->waits[i]);
	return r;
}

static int list_groups(const struct search *search, struct waits *waits)
{
	for (const struct profile_node *node = waits->profile.root.child; node;
	     node = profile_next(node, true)) {
		if (!node->example)
			continue;
		if (ARRAY_RESERVE(waits->groups, waits->capacity, waits->count + 1) < 0)
			return -ENOMEM;

		struct frame frames[FRAMES_MAX];
		size_t count = symbolize_sample(search->reader->symbolizer, node->example, frames);

		waits->groups[waits->count++] = (struct wait_group){
			.sample = node->example,
			.syscall = syscall_of_sample(search->syscalls, node->example, frames, count),
			.count = node->self_samples,
			.total = node->self,
			.longest = node->example_weight,
			.ongoing = woken_at(search, node->example) > search->end,
		};
	}
	if (waits->count)
		qsort(waits->groups, waits->count, sizeof(*waits->groups), compare_groups);
	return 0;
}

int waits_find(struct reader *reader, const struct query *query, struct call_subject subject,
	       struct waits *waits)
{
	const struct time_span known = query->recording->all_switches.span;
	CLEANUP(search_done)
	struct search search = {
		.reader = reader,
		.query = query,
		.subject = subject,
		.syscalls = &waits->syscalls,
		.end = MIN(query->recording->manifest.trigger.time, known.until),
		.profile = &waits->profile,
	};
	int r = switch_index_build(&search.switches, query->recording, known.from);

	waits->syscalls.reader = reader;
	waits->at_most = query->recording->manifest.recorder.cpus_left_out ||
			 query->recording->manifest.recorder.isolated_left_out;
	if (r >= 0)
		r = reader_visit_cpus(reader, query, STREAM_WAITS, add_cpu, &search);
	return r < 0 ? r : list_groups(&search, waits);
}

void waits_done(struct waits *waits)
{
	free(waits->groups);
	syscall_finder_done(&waits->syscalls);
	profile_done(&waits->profile);
}
