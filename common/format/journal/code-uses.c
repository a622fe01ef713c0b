#include "common/format/journal/code-uses.h"

#define CODE_PAGE_SHIFT 12

enum { REGIONS_PER_USE_MAX = 4096 };

struct builder {
	const struct manifest *manifest;
	struct code_uses *uses;
};

/* One use stands for all of a process's in the same page. */
static int add_use(struct builder *builder, int32_t pid, uint64_t address, struct time_span span)
{
	struct code_uses *uses = builder->uses;
	uint64_t page = address >> CODE_PAGE_SHIFT, key = page ^ (uint64_t)pid << 40;
	uintptr_t position = (uintptr_t)hashmap_get(&uses->seen, key);
	struct code_use *use = position ? &uses->items[position - 1] : NULL;

	/* The idle task, or one so far gone that it has no number. */
	if (pid <= 0)
		return 0;
	if (use && use->pid == pid && use->address >> CODE_PAGE_SHIFT == page) {
		use->span.from = MIN(use->span.from, span.from);
		use->span.until = MAX(use->span.until, span.until);
		return 0;
	}
	if (ARRAY_RESERVE(uses->items, uses->capacity, uses->count + 1) < 0)
		return -ENOMEM;
	uses->items[uses->count++] = (struct code_use){.pid = pid, .address = address, .span = span};
	return hashmap_put(&uses->seen, key, (void *)(uintptr_t)uses->count);
}

static int add_address(struct builder *builder, const struct perf_origin *origin, uint64_t address)
{
	if (address >> CODE_PAGE_SHIFT == 0 || address >= builder->manifest->kernel_start)
		return 0;
	return add_use(builder, origin->pid, address, (struct time_span){origin->time, origin->time + 1});
}

static int add_callers(struct builder *builder, const struct perf_sample *sample)
{
	int r = add_address(builder, &sample->origin, sample_link(sample));

	for (size_t i = 0; i < sample->chain_count && r == 0; i++)
		r = add_address(builder, &sample->origin, sample->chain[i]);
	return r;
}

static int add_samples(struct builder *builder, enum stream_kind kind, const struct stream_bytes *stream)
{
	const struct perf_event_header *record;
	struct perf_sample sample;
	size_t offset = 0;
	int r = 0;

	while (r == 0 && perf_record_next(stream->data, stream->size, &offset, &record) > 0) {
		if (record->type != PERF_RECORD_SAMPLE ||
		    perf_parse_sample(&builder->manifest->layouts[kind], record, &sample) < 0)
			continue;
		/* Only unwinding will tell which code is on this stack. */
		if (sample.stack_size)
			r = add_use(builder, sample.origin.pid, 0,
				    (struct time_span){sample.origin.time, sample.origin.time + 1});
		else
			r = add_address(builder, &sample.origin, sample.ip);
		if (r == 0)
			r = add_callers(builder, &sample);
	}
	return r;
}

/* Whoever made a record while the CPU was traced, or the last one before, may be in the trace. */
static int add_tasks(struct builder *builder, enum stream_kind kind, const struct stream_bytes *stream,
		     struct time_span traced)
{
	const struct perf_event_header *record;
	struct perf_origin origin;
	int32_t earlier = 0;
	size_t offset = 0;
	int r = 0;

	while (r == 0 && perf_record_next(stream->data, stream->size, &offset, &record) > 0) {
		if (perf_parse_origin(&builder->manifest->layouts[kind], record, &origin) < 0)
			continue;
		if (origin.time < traced.from)
			earlier = origin.pid;
		else
			r = add_use(builder, origin.pid, 0, traced);
	}
	return r < 0 || kind != STREAM_SWITCHES ? r : add_use(builder, earlier, 0, traced);
}

static uint64_t first_time(const struct perf_layout *layout, const struct stream_bytes *stream)
{
	const struct perf_event_header *record;
	struct perf_origin origin;
	size_t offset = 0;

	if (perf_record_next(stream->data, stream->size, &offset, &record) <= 0 ||
	    perf_parse_origin(layout, record, &origin) < 0)
		return TIME_NEVER;
	return origin.time;
}

static int add_trace(struct builder *builder, const struct cpu_info *cpu, const struct cpu_streams *streams)
{
	struct time_span *window = &builder->uses->window;
	struct time_span traced = {cpu->started_at, window->until};

	if (streams->trace_start > traced.from && streams->trace_start < traced.until)
		traced.from = streams->trace_start;
	window->from = MIN(window->from, traced.from);
	if (!builder->manifest->recorder.user)
		return 0;

	int r = add_tasks(builder, STREAM_SWITCHES, &streams->of[STREAM_SWITCHES], traced);

	return r < 0 ? r : add_tasks(builder, STREAM_EVENTS, &streams->of[STREAM_EVENTS], traced);
}

int code_uses_add_cpu(struct code_uses *uses, const struct manifest *manifest, size_t index,
		      const struct cpu_streams *streams)
{
	struct builder builder = {manifest, uses};

	for (int kind = STREAM_SAMPLES; kind <= STREAM_WAITS; kind++) {
		uint64_t first = first_time(&manifest->layouts[kind], &streams->of[kind]);

		uses->window.from = MIN(uses->window.from, first);
	}

	int r = add_samples(&builder, STREAM_SAMPLES, &streams->of[STREAM_SAMPLES]);

	if (r == 0)
		r = add_samples(&builder, STREAM_WAITS, &streams->of[STREAM_WAITS]);

	/* On a shared sink, a CPU's trace may be in another's ring. */
	bool traced = streams->of[STREAM_TRACE].size || manifest->trace_format == TRACE_CORESIGHT;

	return r < 0 || !traced ? r : add_trace(&builder, &manifest->cpus[index], streams);
}

int code_uses_add_cause(struct code_uses *uses, const struct manifest *manifest)
{
	struct builder builder = {manifest, uses};
	struct perf_sample sample = manifest_cause_sample(manifest);

	return add_callers(&builder, &sample);
}

void code_uses_done(struct code_uses *uses)
{
	free(uses->items);
	hashmap_done(&uses->seen);
	*uses = (struct code_uses){0};
}

struct mapping_walk {
	struct code_use use;
	mapping_filter *wanted;
	code_use_visitor *visit;
	void *context;
};

static int visit_mapping(void *context, const struct mapping *mapping)
{
	const struct mapping_walk *walk = context;

	return walk->visit(walk->context, &walk->use, mapping);
}

static bool is_wanted(void *context, const struct mapping *mapping)
{
	const struct mapping_walk *walk = context;

	return walk->wanted(walk->context, mapping);
}

static bool is_copied_file(void *context UNUSED, const struct mapping *mapping)
{
	return mapping->map->kind == MAP_KIND_FILE && mapping->code && mapping->code->status == CODE_COPIED;
}

static int visit_one(void *context, const struct mapping *mapping)
{
	int r = visit_mapping(context, mapping);

	return r < 0 ? r : 1;
}

/* Only a file of the process tells a reader which of the 32-bit vDSOs it has. */
static int visit_sampled(const struct history *history, struct mapping_walk *walk,
			 const struct mapping *mapping)
{
	int r = visit_mapping(walk, mapping);

	if (r >= 0 && mapping->map->kind == MAP_KIND_VDSO && mapping->map->start <= UINT32_MAX)
		r = history_mappings_if(history, walk->use.pid, walk->use.span, is_copied_file, visit_one,
					walk);
	return MIN(r, 0);
}

int code_use_mappings(const struct history *history, const struct code_use *use, mapping_filter *wanted,
		      code_use_visitor *visit, void *context)
{
	struct mapping_walk walk = {*use, wanted, visit, context};
	struct time_span *span = &walk.use.span;
	int r = 0;

	for (int i = 0; i < REGIONS_PER_USE_MAX && r >= 0 && (!i || span->from < use->span.until); i++) {
		struct region region;

		if (use->address) {
			history_find(history, use->pid, use->address, span->from, &region);
			span->until = region.span.until;
			r = region.mapping ? visit_sampled(history, &walk, region.mapping) : 0;
		} else {
			span->until = MIN(use->span.until, history_life(history, use->pid, span->from).until);
			r = history_mappings_if(history, use->pid, *span, is_wanted, visit_mapping, &walk);
		}
		span->from = span->until;
	}
	return r >= 0 && history_ran_short(history) ? -ENOMEM : r;
}
