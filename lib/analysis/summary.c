#include "lib/analysis/summary.h"

#include "common/base/search.h"

static void follow(struct trace_position *position, const struct flow_event *event)
{
	switch (event->kind) {
	case FLOW_RANGE:
	case FLOW_BEGIN:
		position->state = POSITION_INSIDE;
		position->address = event->to ? event->to : event->from;
		position->time = event->time;
		break;
	case FLOW_END:
		if (position->state == POSITION_INSIDE)
			position->state = POSITION_LEFT;
		position->time = event->time;
		break;
	case FLOW_TASK:
		/* Where another task left the trace says nothing about this one. */
		if (position->state == POSITION_LEFT)
			position->state = POSITION_UNKNOWN;
		position->task = event->task;
		break;
	default:
		position->state = POSITION_UNKNOWN;
	}
}

static void end_gap(struct summary *summary, size_t cpu_index, uint64_t time)
{
	if (summary->open_gaps[cpu_index])
		summary->gaps[summary->open_gaps[cpu_index] - 1].until = time;
	summary->open_gaps[cpu_index] = 0;
}

static int add_gap(struct summary *summary, size_t cpu_index, const struct flow_event *event)
{
	int cpu = summary->query->recording->cpus[cpu_index].info->cpu;

	if (ARRAY_RESERVE(summary->gaps, summary->gap_capacity, summary->gap_count + 1) < 0)
		return -ENOMEM;
	summary->gaps[summary->gap_count] =
		(struct found_gap){event->gap, event->time, cpu, summary->gap_count, TIME_NEVER};
	summary->open_gaps[cpu_index] = ++summary->gap_count;
	summary->errors += gap_is_error(event->gap.cause);
	return 0;
}

static int visit(void *context, size_t cpu_index, const struct flow_batch *batch)
{
	struct summary *summary = context;
	uint64_t trigger = summary->query->recording->manifest.trigger.time;

	if (!query_has_cpu_index(summary->query, cpu_index))
		return 0;
	for (const struct flow_event *event = batch->events; event < batch->events + batch->count; event++) {
		if (event->kind == FLOW_BEGIN || event->kind == FLOW_GAP)
			end_gap(summary, cpu_index, event->time);
		if (event->kind == FLOW_GAP && add_gap(summary, cpu_index, event) < 0)
			return -ENOMEM;
		if (event->time && event->time <= trigger)
			follow(&summary->positions[cpu_index], event);
	}
	return 0;
}

int summary_begin(const struct query *query, struct summary *summary, struct flow_visitor *visitor)
{
	size_t count = query->recording->manifest.cpu_count;

	*summary = (struct summary){.query = query,
				    .bounds = ALL_TIME,
				    .sample_counts = calloc(count + 1, sizeof(*summary->sample_counts)),
				    .totals = calloc(count + 1, sizeof(*summary->totals)),
				    .positions = calloc(count + 1, sizeof(*summary->positions)),
				    .open_gaps = calloc(count + 1, sizeof(*summary->open_gaps))};
	if (!summary->totals || !summary->positions || !summary->open_gaps || !summary->sample_counts)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		const struct recording_cpu *cpu = &query->recording->cpus[i];

		summary->positions[i].task = (struct task_id){TASK_UNKNOWN, TASK_UNKNOWN};
		summary->sample_counts[i] = cpu->sample_count + cpu->samples_left_out;
	}
	*visitor = (struct flow_visitor){.context = summary, .visit = visit, .totals = summary->totals};
	return 0;
}

static int compare_places(const void *a, const void *b)
{
	const struct found_gap *x = a, *y = b;

	return x->cpu != y->cpu ? COMPARE(x->cpu, y->cpu) : COMPARE(x->order, y->order);
}

void summary_end(struct summary *summary)
{
	const struct query *query = summary->query;

	sort_if_needed(summary->gaps, summary->gap_count, sizeof(*summary->gaps), compare_places);
	for (size_t i = 0; i < query->recording->manifest.cpu_count; i++) {
		if (!query_has_cpu_index(query, i)) {
			summary->totals[i] = (struct flow_totals){0};
			continue;
		}
		summary->instructions += summary->totals[i].instructions;
		summary->branches += summary->totals[i].branches;
		summary->samples += summary->sample_counts[i];
	}
	coverage_take(query, summary->bounds, KNOWLEDGE_ALL, &summary->coverage);
}

int summary_take(struct reader *reader, const struct query *query, struct summary *summary,
		 struct error *error)
{
	struct flow_visitor visitor;
	int r = summary_begin(query, summary, &visitor);

	visitor.skip_ranges = true;
	if (r >= 0 && recording_has_trace(query->recording))
		r = reader_decode(reader, query, &visitor, error);
	if (r >= 0)
		summary_end(summary);
	return r;
}

int summary_recall(struct reader *reader, const struct query *query, struct summary *summary,
		   struct error *error)
{
	struct flow_visitor unused;
	int r = summary_begin(query, summary, &unused);

	if (r >= 0)
		r = reader_summarize(reader, error);
	if (r < 0)
		return r;

	const struct summary *whole = reader->summary;

	if (ARRAY_RESERVE(summary->gaps, summary->gap_capacity, whole->gap_count) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < whole->gap_count; i++) {
		if (!query_has_cpu(query, whole->gaps[i].cpu))
			continue;
		summary->gaps[summary->gap_count++] = whole->gaps[i];
		summary->errors += gap_is_error(whole->gaps[i].gap.cause);
	}
	memcpy(summary->totals, whole->totals, query->recording->manifest.cpu_count * sizeof(*whole->totals));
	summary_end(summary);
	return 0;
}

struct counting {
	struct summary *summary;
	struct flow_totals *totals; /* by CPU index; only the counts */
};

static int count_events(void *context, size_t cpu_index, const struct flow_batch *batch)
{
	const struct counting *counting = context;

	for (const struct flow_event *event = batch->events; event < batch->events + batch->count; event++) {
		if (event->kind != FLOW_RANGE || !query_has_time(counting->summary->query, event->time))
			continue;
		counting->totals[cpu_index].instructions += event->instructions;
		counting->totals[cpu_index].branches += flow_is_branch(event);
	}
	return visit(counting->summary, cpu_index, batch);
}

static int count_samples(void *context, const struct recording_cpu *cpu)
{
	struct summary *summary = context;
	size_t count = 0;

	for (size_t i = 0; i < cpu->sample_count; i++)
		count += query_has_time(summary->query, cpu->samples[i].origin.time);
	summary->sample_counts[cpu->info - summary->query->recording->manifest.cpus] = count;
	return 0;
}

int summary_take_within(struct reader *reader, const struct query *query, struct summary *summary,
			struct error *error)
{
	if (!query_chooses_time(query))
		return summary_take(reader, query, summary, error);

	size_t count = query->recording->manifest.cpu_count;
	CLEANUP(freep) struct flow_totals *totals = calloc(count + 1, sizeof(*totals));
	struct counting counting = {summary, totals};
	struct flow_visitor visitor;
	int r = totals ? summary_begin(query, summary, &visitor) : -ENOMEM;

	visitor.context = &counting;
	visitor.visit = count_events;
	if (r >= 0 && recording_has_trace(query->recording))
		r = reader_decode(reader, query, &visitor, error);
	if (r >= 0)
		r = reader_visit_cpus(reader, query, STREAM_SAMPLES, count_samples, summary);
	if (r < 0)
		return r;
	for (size_t i = 0; i < count; i++) {
		summary->totals[i].instructions = totals[i].instructions;
		summary->totals[i].branches = totals[i].branches;
	}
	summary_end(summary);
	summary_narrow(summary, query_span(query));
	return 0;
}

void summary_done(struct summary *summary)
{
	free(summary->totals);
	free(summary->positions);
	free(summary->open_gaps);
	free(summary->sample_counts);
	free(summary->gaps);
	coverage_done(&summary->coverage);
}

void summary_narrow(struct summary *summary, struct time_span span)
{
	size_t kept = 0;

	summary->errors = 0;
	for (size_t i = 0; i < summary->gap_count; i++) {
		if (summary->gaps[i].time > span.until || summary->gaps[i].until < span.from)
			continue;
		summary->errors += gap_is_error(summary->gaps[i].gap.cause);
		summary->gaps[kept++] = summary->gaps[i];
	}
	summary->gap_count = kept;
	summary->bounds = span;
	coverage_take(summary->query, span, KNOWLEDGE_ALL, &summary->coverage);
}

const struct found_gap *summary_gaps_of(const struct summary *summary, int cpu, size_t *count)
{
	size_t first = PARTITION_POINT(i, summary->gap_count, summary->gaps[i].cpu < cpu);

	*count = PARTITION_POINT(i, summary->gap_count, summary->gaps[i].cpu <= cpu) - first;
	return *count ? summary->gaps + first : NULL;
}

struct time_span summary_window(const struct summary *summary, size_t cpu_index, enum knowledge kind)
{
	return coverage_of_cpu(summary->query->recording, cpu_index, kind, summary->bounds);
}

static const char *object_name(const struct gap *gap)
{
	return gap->mapping ? gap->mapping->map->name : "";
}

/* Errors first. */
static int compare_kinds(const struct gap *a, const struct gap *b)
{
	return a->cause != b->cause ? COMPARE(b->cause, a->cause) : strcmp(object_name(a), object_name(b));
}

static int compare_gaps(const void *a, const void *b)
{
	const struct found_gap *x = ((const struct gap_group *)a)->first,
			       *y = ((const struct gap_group *)b)->first;
	int order = compare_kinds(&x->gap, &y->gap);

	return order ? order : x->time != y->time ? COMPARE(x->time, y->time) : COMPARE(x->cpu, y->cpu);
}

ssize_t summary_group_gaps(const struct summary *summary, struct gap_group **result)
{
	struct gap_group *groups = calloc(summary->gap_count + 1, sizeof(*groups));
	size_t count = 0;

	if (!groups)
		return -ENOMEM;
	for (size_t i = 0; i < summary->gap_count; i++)
		groups[i] = (struct gap_group){&summary->gaps[i], 1};
	qsort(groups, summary->gap_count, sizeof(*groups), compare_gaps);
	for (size_t i = 0; i < summary->gap_count; i++) {
		if (count && compare_kinds(&groups[count - 1].first->gap, &groups[i].first->gap) == 0)
			groups[count - 1].count++;
		else
			groups[count++] = groups[i];
	}
	*result = groups;
	return (ssize_t)count;
}
