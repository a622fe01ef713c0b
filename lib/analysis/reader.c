#include "lib/analysis/reader.h"

#include "lib/input/open.h"
#include <assert.h>
#include <fcntl.h>

#include "lib/analysis/summary.h"
#include "lib/trace/format.h"

/* What 200 CPUs leave of 256 MiB. A few CPUs need a fraction of it for a checkpoint in every chunk. */
#define INDEX_SIZE (6 * MIB)

static PRINTF_LIKE(1, 2) void ignore_warning(const char *format UNUSED, ...)
{
}

void reader_free(struct reader *reader)
{
	if (!reader)
		return;
	calls_free(reader->calls);
	if (reader->summary)
		summary_done(reader->summary);
	free(reader->summary);
	unwinder_free(reader->unwinder);
	symbolizer_free(reader->symbolizer);
	debug_info_free(reader->debug);
	recording_free(reader->recording);
	free(reader->path);
	free(reader);
}

static int check_folder(const char *option, const char *path, struct error *error)
{
	CLEANUP(closep) int fd = path ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;

	return path && fd < 0 ? error_set(error, negative_errno(), "%s %s: %m", option, path) : 0;
}

static int start_symbolizer(struct reader *reader, struct error *error)
{
	const struct debug_options options = {
		.symfs = reader->options.symfs,
		.source = reader->options.source,
		.kernel_release = reader->recording->manifest.kernel_release,
		.warn = reader->options.warn,
	};
	int r = check_folder("--symfs", options.symfs, error) ?: check_folder("--source", options.source, error) ?: debug_info_new(&options, &reader->debug);

	if (r >= 0)
		r = symbolizer_new(reader->recording, &reader->symbolizer);
	if (r >= 0)
		symbolizer_use_debug_info(reader->symbolizer, reader->debug);
	return r;
}

int reader_check(const struct reader *reader, struct error *error)
{
	int r = recording_check(reader->recording, error);

	return r < 0 ? error_wrap(error, r, "%s", reader->path) : 0;
}

int reader_open(const char *path, const struct reader_options *options, struct reader **result,
		struct error *error)
{
	CLEANUP(reader_freep) struct reader *reader = calloc(1, sizeof(*reader));

	if (!reader || !(reader->path = strdup(path)))
		return -ENOMEM;
	reader->options = *options;
	if (!options->warn)
		reader->options.warn = ignore_warning;

	const struct recording_options input_options = {options->symfs, reader->options.warn,
							options->threads, !options->holds_samples};
	int r = recording_open_with(path, &input_options, &reader->recording, error);

	if (r < 0)
		return r;
	/* All of it, so that no query passes off a damaged file as sound for having read only a part. */
	r = recording_verify(reader->recording);

	int incomplete = reader_check(reader, error);

	if (incomplete < 0)
		return incomplete;
	if (r >= 0)
		r = start_symbolizer(reader, error);
	if (r >= 0 && !(reader->unwinder = unwinder_new(reader->recording)))
		r = -ENOMEM;
	if (r < 0)
		return r;
	*result = TAKE_PTR(reader);
	return 0;
}

void reader_coverage(struct reader *reader, const struct query *query, enum knowledge kind,
		     struct coverage *coverage)
{
	struct recording *recording = reader->recording;

	for (size_t i = 0; kind == KNOWLEDGE_TRACE && i < recording->manifest.cpu_count; i++) {
		if (recording->cpus[i].tracks[kind].span.from || !query_has_cpu_index(query, i))
			continue;

		uint64_t start = trace_start_time(recording, &recording->cpus[i]);

		coverage_note_decoded(recording, i, (struct time_span){start, start}, false);
	}
	coverage_take(query, query_span(query), KNOWLEDGE_BIT(kind), coverage);
}

struct flow_options reader_flow_options(const struct reader *reader)
{
	return (struct flow_options){
		.decoder = reader->options.decoder,
		.threads = reader->options.threads,
		.progress = reader->options.progress,
	};
}

static int decode_cpu(const struct reader *reader, struct flow *flow, size_t cpu_index,
		      const struct flow_visitor *visitor)
{
	struct flow_batch batch;
	int r;

	while ((r = flow_next(flow, cpu_index, &batch)) > 0) {
		r = reader_is_cancelled(reader) ? -ECANCELED
						: visitor->visit(visitor->context, cpu_index, &batch);
		if (r < 0)
			return r;
	}
	if (r >= 0)
		coverage_note_decoded(reader->recording, cpu_index, flow_totals(flow, cpu_index)->window,
				      flow_totals(flow, cpu_index)->stopped);
	if (r >= 0 && visitor->totals)
		visitor->totals[cpu_index] = *flow_totals(flow, cpu_index);
	return r;
}

int reader_decode(struct reader *reader, const struct query *query, const struct flow_visitor *visitor,
		  struct error *error)
{
	const struct manifest *manifest = &reader->recording->manifest;
	CLEANUP(freep) bool *cpus = calloc(manifest->cpu_count + 1, sizeof(*cpus));
	CLEANUP(flow_freep) struct flow *flow = NULL;
	struct flow_options options = reader_flow_options(reader);

	assert(query->recording == reader->recording);
	if (!cpus)
		return -ENOMEM;
	for (size_t i = 0; i < manifest->cpu_count; i++)
		cpus[i] = query_has_cpu_index(query, i);
	options.skip_ranges = visitor->skip_ranges;
	options.cpus = cpus;

	int r = flow_open(reader->recording, &options, &flow, error);

	if (r < 0)
		return error_wrap(error, r, "%s", reader->path);
	for (size_t i = 0; i < manifest->cpu_count; i++)
		if (cpus[i] && (r = decode_cpu(reader, flow, i, visitor)) < 0)
			return error_set(error, r, "%s: cannot decode cpu%d: %m", reader->path,
					 manifest->cpus[i].cpu);
	return 0;
}

static int open_calls(struct reader *reader, enum flow_detail detail, const struct call_visitor *visitor,
		      const struct flow_visitor *flow_visitor, struct calls **calls, struct error *error)
{
	struct call_options options = {
		.flow = reader_flow_options(reader),
		.recorder = reader->options.keeps_recorder,
		.index_size = detail == DETAIL_OUTLINE ? 0 : INDEX_SIZE,
		.first_visitor = visitor,
		.first_flow = flow_visitor,
	};
	int r = samples_sift(reader->recording, reader->unwinder, NULL, NULL);

	if (r < 0)
		return r;
	options.flow.detail = detail;
	r = calls_open(reader->recording, reader->symbolizer, &options, calls, error);
	for (size_t i = 0; r >= 0 && i < reader->recording->manifest.cpu_count; i++)
		coverage_note_decoded(reader->recording, i, calls_totals(*calls, i)->window,
				      calls_totals(*calls, i)->stopped);
	return r < 0 ? error_wrap(error, r, "%s", reader->path) : 0;
}

int reader_index_calls(struct reader *reader, struct error *error)
{
	return reader->calls ? 0 : open_calls(reader, DETAIL_CALLS, NULL, NULL, &reader->calls, error);
}

static int index_and_summarize(struct reader *reader, struct summary *summary, struct error *error)
{
	struct flow_visitor summarizer;
	int r = summary_begin(&reader->all, summary, &summarizer);

	if (r >= 0)
		r = open_calls(reader, DETAIL_CALLS, NULL, &summarizer, &reader->calls, error);
	if (r < 0)
		return r;
	for (size_t i = 0; i < reader->recording->manifest.cpu_count; i++)
		summary->totals[i] = *calls_totals(reader->calls, i);
	summary_end(summary);
	return 0;
}

int reader_summarize(struct reader *reader, struct error *error)
{
	CLEANUP(summary_done) struct summary summary = {0};

	if (reader->summary)
		return 0;
	reader->all = query_all(reader->recording);

	int r = reader->calls || !recording_has_trace(reader->recording)
			? summary_take(reader, &reader->all, &summary, error)
			: index_and_summarize(reader, &summary, error);

	if (r < 0)
		return r;
	reader->summary = malloc(sizeof(summary));
	if (!reader->summary)
		return -ENOMEM;
	*reader->summary = summary;
	summary = (struct summary){0};
	return 0;
}

int reader_outline_calls(struct reader *reader, struct calls **calls, struct error *error)
{
	return open_calls(reader, DETAIL_OUTLINE, NULL, NULL, calls, error);
}

int reader_replay(struct reader *reader, const struct query *query, const struct call_visitor *visitor,
		  struct error *error)
{
	int r = reader_index_calls(reader, error);

	return r < 0 ? r : calls_replay(reader->calls, query, visitor, error);
}

int reader_visit_every_call(struct reader *reader, const struct call_visitor *visitor, struct error *error)
{
	const struct query all = query_all(reader->recording);

	return reader->calls ? calls_replay(reader->calls, &all, visitor, error)
			     : open_calls(reader, DETAIL_CALLS, visitor, NULL, &reader->calls, error);
}

int reader_visit_cpus(struct reader *reader, const struct query *query, enum stream_kind kind,
		      samples_visitor *visit, void *context)
{
	int r = 0;

	assert(query->recording == reader->recording);
	for (size_t i = 0; i < reader->recording->manifest.cpu_count && r >= 0; i++)
		if (query_has_cpu_index(query, i))
			r = samples_visit(reader->recording, reader->unwinder, i, kind, visit, context);
	return r;
}
