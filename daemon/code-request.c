#include "daemon/code-request.h"

#include "common/hashmap.h"

#define CODE_PAGE_SHIFT 12

struct builder {
	const struct manifest *manifest;
	struct code_request *request;
	size_t capacity;
	struct hashmap seen; /* process and page to 1 + the index of a use */
};

static void builder_done(struct builder *builder)
{
	hashmap_done(&builder->seen);
}

/* One use stands for all of a process's in the same page. */
static int add_use(struct builder *builder, int32_t pid, uint64_t address, struct time_span span)
{
	struct code_request *request = builder->request;
	uint64_t page = address >> CODE_PAGE_SHIFT, key = page ^ (uint64_t)pid << 40;
	uintptr_t position = (uintptr_t)hashmap_get(&builder->seen, key);
	struct code_use *use = position ? &request->uses[position - 1] : NULL;

	/* The idle task, or one so far gone that it has no number. */
	if (pid <= 0)
		return 0;
	if (use && use->pid == pid && use->address >> CODE_PAGE_SHIFT == page) {
		use->span.from = MIN(use->span.from, span.from);
		use->span.until = MAX(use->span.until, span.until);
		return 0;
	}
	if (ARRAY_RESERVE(request->uses, builder->capacity, request->use_count + 1) < 0)
		return -ENOMEM;
	request->uses[request->use_count++] = (struct code_use){.pid = pid, .address = address, .span = span};
	return hashmap_put(&builder->seen, key, (void *)(uintptr_t)request->use_count);
}

static int add_address(struct builder *builder, const struct perf_origin *origin, uint64_t address)
{
	if (address >> CODE_PAGE_SHIFT == 0 || address >= builder->manifest->kernel_start)
		return 0;
	return add_use(builder, origin->pid, address, (struct time_span){origin->time, origin->time + 1});
}

static int add_samples(struct builder *builder, const struct ring_copy *copy)
{
	const struct perf_event_header *record;
	struct perf_sample sample;
	size_t offset = 0;
	int r = 0;

	while (r == 0 && perf_record_next(copy->data, copy->size, &offset, &record) > 0) {
		if (record->type != PERF_RECORD_SAMPLE ||
		    perf_parse_sample(&builder->manifest->layouts[STREAM_SAMPLES], record, &sample) < 0)
			continue;
		r = add_address(builder, &sample.origin, sample.ip);
		for (size_t i = 0; i < sample.chain_count && r == 0; i++)
			r = add_address(builder, &sample.origin, sample.chain[i]);
	}
	return r;
}

/* Whoever made a record while the CPU was traced, or the last one before, may be in the trace. */
static int add_tasks(struct builder *builder, enum stream_kind kind, const struct ring_copy *copy,
		     struct time_span traced)
{
	const struct perf_event_header *record;
	struct perf_origin origin;
	int32_t earlier = 0;
	size_t offset = 0;
	int r = 0;

	while (copy && r == 0 && perf_record_next(copy->data, copy->size, &offset, &record) > 0) {
		if (perf_parse_origin(&builder->manifest->layouts[kind], record, &origin) < 0)
			continue;
		if (origin.time < traced.from)
			earlier = origin.pid;
		else
			r = add_use(builder, origin.pid, 0, traced);
	}
	return r < 0 || kind != STREAM_SWITCHES ? r : add_use(builder, earlier, 0, traced);
}

static uint64_t first_time(const struct perf_layout *layout, const struct ring_copy *copy)
{
	const struct perf_event_header *record;
	struct perf_origin origin;
	size_t offset = 0;

	if (perf_record_next(copy->data, copy->size, &offset, &record) <= 0 ||
	    perf_parse_origin(layout, record, &origin) < 0)
		return TIME_NEVER;
	return origin.time;
}

static int add_trace(struct builder *builder, const struct capture *capture, size_t index)
{
	const struct ring_copy *trace = capture_copy(capture, index, STREAM_TRACE);
	const struct cpu_info *cpu = &builder->manifest->cpus[index];
	struct time_span *window = &builder->request->window;
	struct time_span traced = {cpu->started_at, window->until};
	const struct source_ops *ops;
	int r;

	if (!trace || !trace->size)
		return 0;
	ops = capture->sets[ROLE_TRACE]->ops;
	if (ops->trace_start && !cpu->unfrozen) {
		uint64_t start = ops->trace_start(trace->data, trace->size);

		if (start > traced.from && start < traced.until)
			traced.from = start;
	}
	window->from = MIN(window->from, traced.from);
	if (!builder->manifest->recorder.user)
		return 0;
	r = add_tasks(builder, STREAM_SWITCHES, capture_copy(capture, index, STREAM_SWITCHES), traced);
	return r < 0 ? r
		     : add_tasks(builder, STREAM_EVENTS, capture_copy(capture, index, STREAM_EVENTS), traced);
}

int code_request_build(const struct capture *capture, const struct manifest *manifest,
		       struct code_request *request)
{
	CLEANUP(builder_done) struct builder builder = {.manifest = manifest, .request = request};
	int r = 0;

	request->window.from = MIN(manifest->trigger.time, request->window.until);
	for (size_t i = 0; i < manifest->cpu_count && r == 0; i++) {
		for (int kind = STREAM_SAMPLES; kind <= STREAM_SWITCHES; kind++) {
			uint64_t first = first_time(&manifest->layouts[kind], capture_copy(capture, i, kind));

			request->window.from = MIN(request->window.from, first);
		}
		r = add_samples(&builder, capture_copy(capture, i, STREAM_SAMPLES));
		if (r == 0)
			r = add_trace(&builder, capture, i);
	}
	return r;
}

void code_request_done(struct code_request *request)
{
	free(TAKE_PTR(request->uses));
	request->use_count = 0;
}
