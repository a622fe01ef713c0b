#include "lib/export/trim/code.h"

#include "common/format/journal/perf-journal.h"

enum { SEEN_BITS = 16 };
/* An instruction may have run this long after the last time that the flow gives. */
#define TIME_SLACK (100 * NSEC_PER_USEC)

enum use { USE_NAMED, USE_RAN };

/* Addresses that have been marked for a span of time. Most ranges of a trace run many times. */
struct seen {
	uint64_t start, end;
	struct time_span span;
	int32_t pid;
	enum use use;
};

struct marker {
	struct reader *reader;
	const struct query *query;
	struct error *error;
	struct used_code *used;
	size_t cpu_index;
	struct task_name task;
	bool task_wanted;
	uint64_t time; /* of the event before */
	struct seen seen[1 << SEEN_BITS];
};

static int mark_pages(struct hashmap *pages, uint64_t start, uint64_t size)
{
	for (uint64_t page = start / CODE_PAGE_SIZE; page <= (start + size - 1) / CODE_PAGE_SIZE; page++)
		if (hashmap_put(pages, page, pages) < 0)
			return -ENOMEM;
	return 0;
}

static void mark_symbols(struct used_object *used, uint64_t offset, uint64_t size)
{
	size_t count;
	const struct object_symbol *symbols = object_symbols(used->object, &count);

	for (uint64_t at = offset; at - offset < size;) {
		const struct object_symbol *symbol = object_symbol_at(used->object, at);

		if (symbol)
			used->symbols[symbol - symbols] = true;
		else
			used->has_unnamed = true;
		at = symbol ? symbol->offset + symbol->size : at + 1;
	}
}

static struct used_object *use_object(struct used_code *used, struct object *object)
{
	struct used_object *found = hashmap_get(&used->objects, (uintptr_t)object);
	size_t count;

	if (found)
		return found;
	found = calloc(1, sizeof(*found));
	if (!found || hashmap_put(&used->objects, (uintptr_t)object, found) < 0) {
		free(found);
		return NULL;
	}
	object_symbols(object, &count);
	found->object = object;
	found->symbols = calloc(count + 1, sizeof(*found->symbols));
	return found->symbols ? found : NULL;
}

static int mark_in_region(struct used_code *used, const struct code_region *code, uint64_t start,
			  uint64_t size, enum use use)
{
	const struct mapping *mapping = code->region.mapping;
	struct used_mapping *found = hashmap_get(&used->mappings, (uintptr_t)mapping->map);

	if (!found) {
		found = calloc(1, sizeof(*found));
		if (!found || hashmap_put(&used->mappings, (uintptr_t)mapping->map, found) < 0) {
			free(found);
			return -ENOMEM;
		}
		found->mapping = mapping;
		if (code->object && !(found->object = use_object(used, code->object)))
			return -ENOMEM;
	}
	if (mapping->map->pid == KERNEL_PID && mark_pages(&used->kernel_pages, start, size) < 0)
		return -ENOMEM;
	if (!found->object)
		return 0;

	uint64_t offset = start - code->bias;

	mark_symbols(found->object, offset, size);
	if (!(mapping->map->flags & MAP_FLAG_MUTABLE))
		return mark_pages(&found->object->pages, offset, size);
	/* What ran on a stack has most likely been overwritten since. */
	if (use == USE_NAMED || map_name_is_data(mapping->map->name))
		return 0;
	return byte_runs_add(&found->object->ran, (struct byte_run){offset, saturating_add(offset, size)});
}

/* Marks the addresses as they were at a time, and narrows their span to when that holds. */
static int mark_at(struct marker *m, struct seen *range, uint64_t time)
{
	range->span = (struct time_span){0, TIME_NEVER};
	for (uint64_t at = range->start; at < range->end;) {
		const struct code_region *code = symbolizer_code(m->reader->symbolizer, range->pid, at, time);
		uint64_t end = code->region.end > at ? MIN(range->end, code->region.end) : range->end;

		if (code->region.mapping && mark_in_region(m->used, code, at, end - at, range->use) < 0)
			return -ENOMEM;
		range->span.from = MAX(range->span.from, code->region.span.from);
		range->span.until = MIN(range->span.until, code->region.span.until);
		at = end;
	}
	return 0;
}

/* Marks whatever was at the addresses at any time in `when`. */
static int mark(struct marker *m, enum use use, int32_t pid, uint64_t start, uint64_t end,
		struct time_span when)
{
	struct seen *slot = &m->seen[(start * 31 + end) * 0x9e3779b97f4a7c15 >> (64 - SEEN_BITS)];
	int r = 0;

	if (is_kernel_address(m->reader->recording, start))
		pid = KERNEL_PID;
	if (slot->start == start && slot->end == end && slot->pid == pid && slot->use >= use &&
	    slot->span.from <= when.from && when.until <= slot->span.until)
		return 0;
	*slot = (struct seen){.start = start, .end = end, .pid = pid, .use = use};
	for (uint64_t time = when.from; time < when.until && r >= 0; time = MAX(slot->span.until, time + 1))
		r = mark_at(m, slot, time);
	return r;
}

/* The kernel's code stays whoever ran it, or the way to the chosen tasks could not be followed. */
static int mark_flow(struct marker *m, enum use use, uint64_t start, uint64_t size, struct time_span when)
{
	if (!start || !size || !(m->task_wanted || is_kernel_address(m->reader->recording, start)))
		return 0;
	return mark(m, use, m->task.task.pid, start, saturating_add(start, size), when);
}

static int mark_event(struct marker *m, const struct flow_event *event, struct time_span when)
{
	int r = 0;

	switch (event->kind) {
	case FLOW_RANGE:
		r = mark_flow(m, USE_RAN, event->start,
			      saturating_sub(event->from, event->start) + event->size, when);
		if (r >= 0 && !event->size)
			r = mark_flow(m, USE_NAMED, event->from, 1, when);
		return r < 0 ? r : mark_flow(m, USE_NAMED, event->to, 1, when);
	case FLOW_BEGIN:
		return mark_flow(m, USE_NAMED, event->to, 1, when);
	case FLOW_GAP:
		return mark_flow(m, USE_NAMED, event->gap.address, 1, when);
	default:
		return 0;
	}
}

static void follow_task(struct marker *m, struct task_id task, uint64_t time)
{
	task_name_at(m->reader->recording, task, time, &m->task);
	m->task_wanted = query_has_task(m->query, &m->task);
}

/* The decoder may take any version of the code that lies between the timing packets around an event. */
static int mark_batch(void *context, size_t cpu_index, const struct flow_batch *batch)
{
	const struct flow_event *end = batch->events + batch->count, *later = batch->events;
	struct marker *m = context;
	int r = 0;

	if (cpu_index != m->cpu_index)
		follow_task(m, (struct task_id){TASK_UNKNOWN, TASK_UNKNOWN}, 0);
	m->cpu_index = cpu_index;
	for (const struct flow_event *event = batch->events; event < end && r >= 0; event++) {
		uint64_t time = event->time ? event->time : m->reader->recording->manifest.trigger.time;

		while (later + 1 < end && later->time <= event->time)
			later++;
		if (event->kind == FLOW_TASK)
			follow_task(m, event->task, event->time);
		else if (event->time < m->task.span.from || event->time >= m->task.span.until)
			follow_task(m, m->task.task, event->time);

		r = mark_event(m, event,
			       (struct time_span){event->kind == FLOW_RANGE ? MIN(m->time, time) : time,
						  saturating_add(MAX(later->time, time), TIME_SLACK)});
		m->time = time;
	}
	return r;
}

/* A trimmed trace has its breaks marked in it. */
struct trace_in_use {
	struct blob *trace;
	size_t break_count;
};

/* Puts the trimmed traces in the place of the recording's, or back. */
static void swap_traces(struct recording *recording, struct trace_in_use *traces)
{
	for (size_t i = 0; i < recording->manifest.cpu_count; i++) {
		struct recording_cpu *cpu = &recording->cpus[i];
		struct trace_in_use other = {cpu->trace, cpu->break_count};

		/* Fragments lie where they do in the whole trace, which has all that the trimmed one needs.
		 */
		if (cpu->fragment_count)
			continue;
		cpu->trace = traces[i].trace;
		cpu->break_count = traces[i].break_count;
		traces[i] = other;
	}
}

static int mark_traces(struct marker *m, const struct snapshot_parts *parts)
{
	struct recording *recording = m->reader->recording;
	size_t count = recording->manifest.cpu_count;
	CLEANUP(freep) struct trace_in_use *traces = calloc(count + 1, sizeof(*traces));
	const struct snapshot_streams *streams = parts->streams;
	int r = 0;

	if (!traces)
		return -ENOMEM;
	for (size_t i = 0; i < count && r >= 0; i++) {
		const struct buffer *trace =
			query_has_cpu_index(m->query, i) ? &streams++->of[STREAM_TRACE] : NULL;

		if (trace && trace->size)
			r = blob_from_memory(trace->data, trace->size, &traces[i].trace);
	}
	if (r >= 0) {
		swap_traces(recording, traces);
		r = reader_decode(m->reader, m->query,
				  &(struct flow_visitor){.context = m, .visit = mark_batch}, m->error);
		swap_traces(recording, traces);
	}
	for (size_t i = 0; i < count; i++)
		blob_free(traces[i].trace);
	return r;
}

static int mark_sample(struct marker *m, const struct perf_sample *sample)
{
	const struct time_span when = {sample->origin.time, saturating_add(sample->origin.time, 1)};
	int r = mark(m, USE_NAMED, sample->origin.pid, sample->ip, saturating_add(sample->ip, 1), when);
	bool is_return = false;

	for (size_t i = 0; i < sample->chain_count && r >= 0; i++) {
		uint64_t entry = sample->chain[i];

		/* A return address is named by the call before it. A trampoline starts a page, and has none.
		 */
		if (entry && entry < (uint64_t)PERF_CONTEXT_MAX)
			r = mark(m, USE_NAMED, sample->origin.pid, entry - is_return,
				 entry + (!is_return || entry % CODE_PAGE_SIZE == 0), when);
		if (entry && entry != CHAIN_SKIPPED)
			is_return = entry < (uint64_t)PERF_CONTEXT_MAX;
	}
	return r;
}

static int mark_chosen(struct marker *m, const struct perf_sample *samples, size_t count)
{
	struct task_name name;
	int r = 0;

	for (size_t i = 0; i < count && r >= 0; i++)
		if (query_has_sample(m->query, &samples[i], &name))
			r = mark_sample(m, &samples[i]);
	return r;
}

static int mark_cpu_samples(void *context, const struct recording_cpu *cpu)
{
	return mark_chosen(context, cpu->samples, cpu->sample_count);
}

static int mark_cpu_waits(void *context, const struct recording_cpu *cpu)
{
	return mark_chosen(context, cpu->waits, cpu->wait_count);
}

static int mark_samples(struct marker *m)
{
	struct perf_sample cause = manifest_cause_sample(&m->reader->recording->manifest);
	int r = trim_keeps_cause(m->query) ? mark_sample(m, &cause) : 0;

	if (r >= 0)
		r = reader_visit_cpus(m->reader, m->query, STREAM_SAMPLES, mark_cpu_samples, m);
	if (r >= 0 && trim_keeps_waits(m->query))
		r = reader_visit_cpus(m->reader, m->query, STREAM_WAITS, mark_cpu_waits, m);
	return r;
}

static int compare_images(const void *a, const void *b)
{
	return memcmp(((const struct snapshot_image *)a)->digest, ((const struct snapshot_image *)b)->digest,
		      DIGEST_SIZE);
}

static int add_images(struct snapshot_parts *parts, const struct used_code *used)
{
	const struct hashmap_entry *entry;

	for (size_t position = 0; (entry = hashmap_next(&used->objects, &position));) {
		CLEANUP(buffer_done) struct buffer image = {0};
		struct used_object *object = entry->value;
		int r = trim_image(object, &image);

		if (r < 0 || (r = snapshot_add_image(parts, &image, object->digest)) < 0)
			return r;
	}
	/* So that the same choice gives the same file. */
	if (parts->image_count)
		qsort(parts->images, parts->image_count, sizeof(*parts->images), compare_images);
	return 0;
}

int trim_code(struct trim *trim, struct used_code *used)
{
	CLEANUP(freep) struct marker *m = calloc(1, sizeof(*m));
	int r;

	if (!m)
		return -ENOMEM;
	m->reader = trim->reader;
	m->query = trim->query;
	m->error = trim->error;
	m->used = used;
	m->cpu_index = SIZE_MAX;
	if ((r = mark_traces(m, trim->parts)) < 0 || (r = mark_samples(m)) < 0)
		return r;
	return add_images(trim->parts, used);
}

void used_code_done(struct used_code *used)
{
	const struct hashmap_entry *entry;

	for (size_t position = 0; (entry = hashmap_next(&used->objects, &position));) {
		struct used_object *object = entry->value;

		free(object->symbols);
		free(object->ran.items);
		hashmap_done(&object->pages);
	}
	hashmap_done_free(&used->objects);
	hashmap_done_free(&used->mappings);
	hashmap_done(&used->kernel_pages);
}
