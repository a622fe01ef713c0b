#include "lib/analysis/timeline.h"

#include <assert.h>

static struct time_span shown_part(const struct timeline *timeline, struct time_span window)
{
	struct time_span shown = span_overlap(window, timeline->bounds);

	return window.from && span_length(shown) ? shown : (struct time_span){0};
}

struct run_walk {
	const struct timeline *timeline;
	int (*visit)(void *context, const struct timeline_run *run);
	void *context;
	struct timeline_run open; /* it may still go on; its length is 0 before the first */
};

static bool goes_on(const struct timeline_run *run, const struct task_name *name, uint64_t time)
{
	return run->span.until == time && run->name.task.tid == name->task.tid &&
	       streq(run->name.comm ?: "", name->comm ?: "") &&
	       run->name.membership.cgroup == name->membership.cgroup;
}

static int end_run(const struct run_walk *walk)
{
	return span_length(walk->open.span) ? walk->visit(walk->context, &walk->open) : 0;
}

static int walk_task(struct run_walk *walk, struct task_id task, struct time_span span)
{
	const struct query *query = walk->timeline->query;
	struct task_name name;
	int r = 0;

	for (; span_length(span) && r >= 0; span.from = walk->open.span.until) {
		task_name_at(query->recording, task, span.from, &name);
		if (!goes_on(&walk->open, &name, span.from)) {
			r = end_run(walk);
			walk->open = (struct timeline_run){span, name, walk->open.cpu_index,
							   query_has_task(query, &name)};
		}
		walk->open.span.until =
			name.span.until > span.from ? MIN(span.until, name.span.until) : span.until;
	}
	return r;
}

/* Whether the first run's task was in its cgroup from then on. */
static bool stays_in_cgroup(const struct recording *recording, const struct recording_cpu *cpu, size_t index,
			    uint64_t since)
{
	struct time_span held;

	return index + 1 < cpu->switch_count &&
	       history_membership(recording->history, cpu->switches[index].task.tid, since, &held)
		       .cgroup_id &&
	       held.until >= cpu->switches[index + 1].out_time;
}

/*
 * No record says when the run began that the ring's opening found. It began no later than that, unless its
 * task may have come into scope afterwards. Then only a sample or the trace shows it.
 */
static uint64_t start_of_run(const struct recording *recording, const struct recording_cpu *cpu, size_t index)
{
	const struct track *tracks = cpu->tracks;
	uint64_t opened = tracks[KNOWLEDGE_SWITCHES].span.from, seen = TIME_NEVER;
	bool restarted = index == 1 && hole_is_loss(tracks[KNOWLEDGE_SWITCHES].before) &&
			 cpu->switches[1].in_time == opened;

	if (!recording->manifest.recorder.scope || (index && !restarted))
		return cpu->switches[index].in_time;
	if (stays_in_cgroup(recording, cpu, index, opened))
		return opened;
	for (enum knowledge kind = KNOWLEDGE_TRACE; kind <= KNOWLEDGE_SAMPLES; kind++)
		if (tracks[kind].first_record >= opened)
			seen = MIN(seen, tracks[kind].first_record);
	return seen;
}

int timeline_visit_runs(const struct timeline *timeline, size_t cpu_index,
			int (*visit)(void *context, const struct timeline_run *run), void *context)
{
	const struct recording *recording = timeline->query->recording;
	const struct recording_cpu *cpu = &recording->cpus[cpu_index];
	const struct time_span window = timeline->cpus[cpu_index].switched;
	struct run_walk walk = {timeline, visit, context, .open.cpu_index = cpu_index};
	int r = 0;

	assert(query_has_cpu_index(timeline->query, cpu_index));
	for (size_t i = recording_switch_at(cpu, window.from);
	     r >= 0 && i < cpu->switch_count && cpu->switches[i].in_time < window.until; i++) {
		struct task_id task = cpu->switches[i].task;
		struct time_span span = {
			task.tid == TASK_UNKNOWN ? cpu->switches[i].in_time : start_of_run(recording, cpu, i),
			i + 1 < cpu->switch_count ? cpu->switches[i + 1].out_time : TIME_NEVER};

		r = walk_task(&walk, task, span_overlap(span, window));
	}
	return r < 0 ? r : end_run(&walk);
}

static void add_windows(struct timeline *timeline, size_t index)
{
	struct timeline_cpu *cpu = &timeline->cpus[index];

	cpu->switched = shown_part(timeline, summary_window(&timeline->summary, index, KNOWLEDGE_SWITCHES));
	cpu->traced = shown_part(timeline, summary_window(&timeline->summary, index, KNOWLEDGE_TRACE));
	cpu->known = track_length(&timeline->query->recording->cpus[index].tracks[KNOWLEDGE_SWITCHES],
				  cpu->switched);
	span_widen(&timeline->switched, cpu->switched);
	span_widen(&timeline->traced, cpu->traced);
}

static int note_interrupt(void *context, struct thread *thread, struct call *call)
{
	struct timeline *timeline = context;

	if (call->kind != CALL_INTERRUPT || call->flags & CALL_SAMPLED)
		return 0;

	size_t index = recording_cpu_index(timeline->query->recording, call->cpu);
	struct time_span window = timeline->cpus[index].traced;

	if (call->start < window.from || call->start >= window.until ||
	    !query_has_task(timeline->query, &thread->name))
		return 0;
	if (ARRAY_RESERVE(timeline->interrupts, timeline->interrupt_capacity, timeline->interrupt_count + 1) <
	    0)
		return -ENOMEM;
	timeline->interrupts[timeline->interrupt_count++] = (struct timeline_interrupt){
		.start = call->start,
		.duration = call_own_time(call),
		.name = call->event ?: call->function->label,
		.hit = call->parent ? call->parent->function : NULL,
		.task = thread->name.task,
		.cpu_index = index,
		.cut = call->flags & CALL_CUT,
	};
	return 0;
}

static int compare_interrupts(const void *a, const void *b)
{
	const struct timeline_interrupt *x = a, *y = b;

	return COMPARE(x->cpu_index, y->cpu_index) ?: COMPARE(x->start, y->start) ?: strcmp(x->name, y->name);
}

static int add_interrupts(struct reader *reader, struct timeline *timeline, struct error *error)
{
	const struct call_visitor visitor = {.context = timeline, .leave = note_interrupt};
	int r = reader_replay(reader, timeline->query, &visitor, error);

	if (r < 0 || !timeline->interrupt_count)
		return r;
	qsort(timeline->interrupts, timeline->interrupt_count, sizeof(*timeline->interrupts),
	      compare_interrupts);
	for (size_t i = timeline->interrupt_count; i-- > 0;) {
		timeline->cpus[timeline->interrupts[i].cpu_index].first_interrupt = i;
		timeline->cpus[timeline->interrupts[i].cpu_index].interrupt_count++;
	}
	return 0;
}

/* The runs of one thread under one name in one cgroup. */
struct thread_sum {
	struct timeline_task own;
	size_t task_index;
};

static struct thread_sum *find_thread(const struct timeline *timeline, const struct task_name *name,
				      uint64_t *key)
{
	struct thread_sum *sum;

	*key = ((uint64_t)name->task.tid * 0x9e3779b97f4a7c15 + (uintptr_t)name->comm) * 0x100000001b3 +
	       (uintptr_t)name->membership.cgroup;
	return HASHMAP_FIND(&timeline->threads, *key, sum,
			    sum->own.longest.name.task.tid == name->task.tid &&
				    sum->own.longest.name.comm == name->comm &&
				    sum->own.longest.name.membership.cgroup == name->membership.cgroup);
}

const struct timeline_task *timeline_task_of(const struct timeline *timeline, const struct timeline_run *run)
{
	uint64_t key;
	const struct thread_sum *sum = run->wanted ? find_thread(timeline, &run->name, &key) : NULL;

	return sum ? &timeline->tasks[sum->task_index] : NULL;
}

static void add_to_task(struct timeline_task *task, const struct timeline_task *part)
{
	task->runs += part->runs;
	task->time += part->time;
	task->traced_time += part->traced_time;
	if (span_length(part->longest.span) > span_length(task->longest.span))
		task->longest = part->longest;
}

static int count_run(void *context, const struct timeline_run *run)
{
	struct timeline *timeline = context;
	uint64_t key, length = span_length(run->span);

	timeline->cpus[run->cpu_index].busy += task_is_busy(run->name.task) ? length : 0;
	if (!run->wanted || run->name.task.tid == TASK_UNKNOWN)
		return 0;

	struct thread_sum *sum = find_thread(timeline, &run->name, &key);

	if (!sum && (!(sum = calloc(1, sizeof(*sum))) || hashmap_put(&timeline->threads, key, sum) < 0)) {
		free(sum);
		return -ENOMEM;
	}
	add_to_task(&sum->own, &(struct timeline_task){*run, length,
						       span_length(span_overlap(run->span, timeline->traced)),
						       .runs = 1});
	return 0;
}

static int compare_tags(const struct task_name *x, const struct task_name *y)
{
	return x->membership.cgroup == y->membership.cgroup ? 0 : strcmp(TASK_TAG(x), TASK_TAG(y));
}

/* Idle is a task apart, whoever else takes its name. */
static int compare_names(const struct task_name *x, const struct task_name *y)
{
	return COMPARE(!x->task.tid, !y->task.tid) ?: strcmp(x->comm ?: "", y->comm ?: "") ?: compare_tags(x, y);
}

static int compare_places(const struct timeline_run *x, const struct timeline_run *y)
{
	return COMPARE(x->cpu_index, y->cpu_index) ?: COMPARE(x->span.from, y->span.from);
}

static int compare_threads(const void *a, const void *b)
{
	const struct timeline_run *x = &(*(struct thread_sum *const *)a)->own.longest,
				  *y = &(*(struct thread_sum *const *)b)->own.longest;

	return compare_names(&x->name, &y->name) ?: COMPARE(x->name.task.tid, y->name.task.tid) ?: compare_places(x, y);
}

static int compare_tasks(const void *a, const void *b)
{
	const struct timeline_task *x = a, *y = b;

	return COMPARE(y->time, x->time) ?: compare_places(&x->longest, &y->longest);
}

/* Sorting moves the sums that the threads point to. A sum's longest run tells where it was. */
static int sort_tasks(struct timeline *timeline, struct thread_sum *const *threads)
{
	CLEANUP(freep) size_t *moved_to = calloc(timeline->task_count + 1, sizeof(*moved_to));

	if (!moved_to)
		return -ENOMEM;
	qsort(timeline->tasks, timeline->task_count, sizeof(*timeline->tasks), compare_tasks);
	for (size_t i = 0; i < timeline->task_count; i++)
		moved_to[timeline_task_of(timeline, &timeline->tasks[i].longest) - timeline->tasks] = i;
	for (size_t i = 0; i < timeline->threads.count; i++)
		threads[i]->task_index = moved_to[threads[i]->task_index];
	return 0;
}

static int sum_tasks(struct timeline *timeline, bool by_name)
{
	size_t count = timeline->threads.count, position = 0;
	CLEANUP(freep) struct thread_sum **threads = calloc(count, sizeof(struct thread_sum *));

	timeline->tasks = calloc(count, sizeof(*timeline->tasks));
	if (!threads || !timeline->tasks)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		threads[i] = hashmap_next(&timeline->threads, &position)->value;
	qsort(threads, count, sizeof(struct thread_sum *), compare_threads);

	for (size_t i = 0; i < count; i++) {
		const struct task_name *name = &threads[i]->own.longest.name,
				       *before = i ? &threads[i - 1]->own.longest.name : NULL;
		bool new_name = !before || compare_names(before, name) != 0;
		bool new_thread = new_name || before->task.tid != name->task.tid;

		timeline->task_count += by_name && name->comm ? new_name : new_thread;
		threads[i]->task_index = timeline->task_count - 1;
		timeline->tasks[threads[i]->task_index].threads += new_thread;
		add_to_task(&timeline->tasks[threads[i]->task_index], &threads[i]->own);
	}
	return sort_tasks(timeline, threads);
}

static int compare_interrupt_names(const void *a, const void *b)
{
	const struct timeline_source *x = a, *y = b;

	return strcmp(x->longest->name, y->longest->name) ?: COMPARE(x->longest, y->longest);
}

static int compare_sources(const void *a, const void *b)
{
	const struct timeline_source *x = a, *y = b;

	return COMPARE(y->time, x->time) ?: compare_interrupt_names(a, b);
}

static int sum_interrupts(struct timeline *timeline)
{
	struct timeline_source *sources = calloc(timeline->interrupt_count, sizeof(*sources)), *sum = sources;

	if (!sources)
		return -ENOMEM;
	for (size_t i = 0; i < timeline->interrupt_count; i++)
		sources[i] = (struct timeline_source){&timeline->interrupts[i],
						      timeline->interrupts[i].duration, 1};
	qsort(sources, timeline->interrupt_count, sizeof(*sources), compare_interrupt_names);
	for (const struct timeline_source *one = sources + 1; one < sources + timeline->interrupt_count;
	     one++) {
		if (!streq(one->longest->name, sum->longest->name)) {
			*++sum = *one;
			continue;
		}
		sum->count++;
		sum->time += one->time;
		if (one->time > sum->longest->duration)
			sum->longest = one->longest;
	}
	timeline->sources = sources;
	timeline->source_count = (size_t)(sum + 1 - sources);
	qsort(sources, timeline->source_count, sizeof(*sources), compare_sources);
	return 0;
}

int timeline_build(struct reader *reader, const struct query *query, unsigned flags,
		   struct timeline *timeline, struct error *error)
{
	size_t count = query->recording->manifest.cpu_count;

	*timeline = (struct timeline){.query = query,
				      .bounds = query_span(query),
				      .cpus = calloc(count + 1, sizeof(*timeline->cpus))};
	if (!timeline->cpus)
		return -ENOMEM;

	int r = (flags & TIMELINE_INTERRUPTS ? summary_recall : summary_take)(reader, query,
									      &timeline->summary, error);

	for (size_t i = 0; r >= 0 && i < count; i++)
		if (query_has_cpu_index(query, i))
			add_windows(timeline, i);
	for (size_t i = 0; r >= 0 && i < count; i++)
		if (query_has_cpu_index(query, i))
			r = timeline_visit_runs(timeline, i, count_run, timeline);
	if (r >= 0 && timeline->traced.from && flags & TIMELINE_INTERRUPTS)
		r = add_interrupts(reader, timeline, error);
	if (r >= 0 && timeline->threads.count)
		r = sum_tasks(timeline, flags & TIMELINE_BY_NAME);
	if (r >= 0 && timeline->interrupt_count)
		r = sum_interrupts(timeline);
	return r;
}

void timeline_done(struct timeline *timeline)
{
	summary_done(&timeline->summary);
	free(timeline->cpus);
	hashmap_done_free(&timeline->threads);
	free(timeline->interrupts);
	free(timeline->tasks);
	free(timeline->sources);
}
