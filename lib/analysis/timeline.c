#include "lib/analysis/timeline.h"

static struct time_span shown_part(const struct timeline *timeline, struct time_span window)
{
	struct time_span shown = span_overlap(window, timeline->bounds);

	return window.from && span_length(shown) ? shown : (struct time_span){0};
}

static void widen(struct time_span *all, struct time_span one)
{
	if (one.from)
		*all = (struct time_span){all->from ? MIN(all->from, one.from) : one.from,
					  MAX(all->until, one.until)};
}

/* The first entry has no time. Its task ran from the start, unless it may have come into scope later. */
static uint64_t first_sighting(const struct summary *summary, size_t index)
{
	const struct recording *recording = summary->query->recording;
	const struct recording_cpu *cpu = &recording->cpus[index];
	struct time_span seen = summary->totals[index].window;

	if (!recording->manifest.recorder.scope)
		widen(&seen, (struct time_span){cpu->info->started_at, 0});
	if (cpu->sample_count)
		widen(&seen, (struct time_span){cpu->samples[0].origin.time, 0});
	return seen.from;
}

static struct time_span switch_window(const struct summary *summary, size_t index)
{
	const struct recording_cpu *cpu = &summary->query->recording->cpus[index];
	struct time_span window = {cpu->switch_count > 1 ? cpu->switches[1].in_time : 0,
				   cpu->info->frozen_at ? cpu->info->frozen_at : TIME_NEVER};

	if (cpu->switches[0].task.tid != TASK_UNKNOWN && cpu->info->streams[STREAM_SWITCHES].present)
		widen(&window, (struct time_span){first_sighting(summary, index), 0});
	return window;
}

static int add_runs(struct timeline *timeline, size_t index, struct task_id task, struct time_span span)
{
	struct task_name name;

	for (uint64_t until; span_length(span); span.from = until) {
		struct timeline_run *last =
			timeline->run_count ? &timeline->runs[timeline->run_count - 1] : NULL;

		task_name_at(timeline->query->recording, task, span.from, &name);
		until = name.span.until > span.from ? MIN(span.until, name.span.until) : span.until;
		timeline->cpus[index].busy += task.tid > 0 ? until - span.from : 0;
		if (last && last->cpu_index == index && last->span.until == span.from &&
		    last->task.tid == task.tid && streq(last->comm ?: "", name.comm ?: "") &&
		    last->cgroup == name.membership.cgroup) {
			last->span.until = until;
			continue;
		}
		if (ARRAY_RESERVE(timeline->runs, timeline->run_capacity, timeline->run_count + 1) < 0)
			return -ENOMEM;
		timeline->runs[timeline->run_count++] = (struct timeline_run){
			.span = {span.from, until},
			.task = task,
			.comm = name.comm,
			.cgroup = name.membership.cgroup,
			.cpu_index = index,
			.wanted = query_has_task(timeline->query, &name),
		};
	}
	return 0;
}

static int add_cpu(struct timeline *timeline, size_t index)
{
	const struct recording_cpu *recorded = &timeline->query->recording->cpus[index];
	struct timeline_cpu *cpu = &timeline->cpus[index];
	int r = 0;

	cpu->switched = shown_part(timeline, switch_window(&timeline->summary, index));
	cpu->traced = shown_part(timeline, summary_window(&timeline->summary, index, STREAM_TRACE));
	widen(&timeline->switched, cpu->switched);
	widen(&timeline->traced, cpu->traced);

	cpu->first_run = timeline->run_count;
	for (size_t i = 0; r >= 0 && i < recorded->switch_count; i++) {
		const struct task_switch *change = &recorded->switches[i];
		struct time_span span = {change->in_time,
					 i + 1 < recorded->switch_count ? change[1].out_time : TIME_NEVER};

		r = add_runs(timeline, index,
			     recording_switched_task(timeline->query->recording, recorded, i),
			     span_overlap(span, cpu->switched));
	}
	cpu->run_count = timeline->run_count - cpu->first_run;
	return r;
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

static int compare_tags(const struct timeline_run *x, const struct timeline_run *y)
{
	if (x->cgroup == y->cgroup)
		return 0;

	const struct task_name a = {.comm = x->comm, .membership.cgroup = x->cgroup},
			       b = {.comm = y->comm, .membership.cgroup = y->cgroup};

	return strcmp(TASK_TAG(&a), TASK_TAG(&b));
}

/* Idle is a task apart, whoever else takes its name. */
static int compare_names(const struct timeline_run *x, const struct timeline_run *y)
{
	return COMPARE(!x->task.tid, !y->task.tid) ?: strcmp(x->comm ?: "", y->comm ?: "") ?: compare_tags(x, y);
}

static int compare_runs(const void *a, const void *b)
{
	const struct timeline_run *x = *(struct timeline_run *const *)a,
				  *y = *(struct timeline_run *const *)b;

	return compare_names(x, y) ?: COMPARE(x->task.tid, y->task.tid) ?: COMPARE(x, y);
}

static int compare_tasks(const void *a, const void *b)
{
	const struct timeline_task *x = a, *y = b;

	return COMPARE(y->time, x->time) ?: COMPARE(x->longest, y->longest);
}

static void count_run(struct timeline *timeline, struct timeline_task *task, const struct timeline_run *run)
{
	task->runs++;
	task->time += span_length(run->span);
	task->traced_time += span_length(span_overlap(run->span, timeline->traced));
	if (!task->longest || span_length(run->span) > span_length(task->longest->span))
		task->longest = run;
}

/* Sorting moves the sums that the runs point to. A sum's longest run tells where it was. */
static int sort_tasks(struct timeline *timeline)
{
	CLEANUP(freep) size_t *moved_to = calloc(timeline->task_count + 1, sizeof(*moved_to));

	if (!moved_to)
		return -ENOMEM;
	qsort(timeline->tasks, timeline->task_count, sizeof(*timeline->tasks), compare_tasks);
	for (size_t i = 0; i < timeline->task_count; i++)
		moved_to[timeline->tasks[i].longest->part - timeline->tasks] = i;
	for (struct timeline_run *run = timeline->runs; run < timeline->runs + timeline->run_count; run++)
		if (run->part)
			run->part = &timeline->tasks[moved_to[run->part - timeline->tasks]];
	return 0;
}

static int sum_tasks(struct timeline *timeline, bool by_name)
{
	CLEANUP(freep) struct timeline_run **order = calloc(timeline->run_count, sizeof(*order));
	size_t count = 0;

	timeline->tasks = calloc(timeline->run_count, sizeof(*timeline->tasks));
	if (!order || !timeline->tasks)
		return -ENOMEM;
	for (size_t i = 0; i < timeline->run_count; i++)
		if (timeline->runs[i].wanted && timeline->runs[i].task.tid >= 0)
			order[count++] = &timeline->runs[i];
	qsort(order, count, sizeof(*order), compare_runs);

	for (size_t i = 0; i < count; i++) {
		bool new_name = !i || compare_names(order[i - 1], order[i]) != 0;
		bool new_thread = new_name || order[i - 1]->task.tid != order[i]->task.tid;

		timeline->task_count += by_name && order[i]->comm ? new_name : new_thread;

		struct timeline_task *task = &timeline->tasks[timeline->task_count - 1];

		task->threads += new_thread;
		count_run(timeline, task, order[i]);
		order[i]->part = task;
	}
	return sort_tasks(timeline);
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
				      .bounds = {query->from, query->until},
				      .cpus = calloc(count + 1, sizeof(*timeline->cpus))};

	int r = timeline->cpus ? summary_take(reader, query, &timeline->summary, error) : -ENOMEM;

	for (size_t i = 0; r >= 0 && i < count; i++)
		if (query_has_cpu_index(query, i))
			r = add_cpu(timeline, i);
	if (r >= 0 && timeline->traced.from && flags & TIMELINE_INTERRUPTS)
		r = add_interrupts(reader, timeline, error);
	if (r >= 0 && timeline->run_count)
		r = sum_tasks(timeline, flags & TIMELINE_BY_NAME);
	if (r >= 0 && timeline->interrupt_count)
		r = sum_interrupts(timeline);
	return r;
}

void timeline_done(struct timeline *timeline)
{
	summary_done(&timeline->summary);
	free(timeline->cpus);
	free(timeline->runs);
	free(timeline->interrupts);
	free(timeline->tasks);
	free(timeline->sources);
}
