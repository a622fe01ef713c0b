#include "lib/input/perf/perf.h"

#include <inttypes.h>

#include "common/base/parallel.h"
#include "common/base/parse.h"
#include "common/base/text.h"
#include "lib/input/perf/contents.h"
#include "lib/input/streams.h"
#include "lib/trace/format.h"
#include "lib/trace/pt/trace-times.h"

struct assembly {
	struct perf_contents contents;
	struct manifest manifest;
	uint64_t written_at;
	struct perf_kcore *kcore;
	int kcore_result; /* -ENOENT if there is none */
	struct error kcore_error;
};

static void assembly_done(struct assembly *assembly)
{
	perf_contents_done(&assembly->contents);
	manifest_done(&assembly->manifest);
	perf_kcore_free(assembly->kcore);
}

static int describe_missing_trace(const struct perf_contents *contents, struct manifest *manifest)
{
	const char *why = "the file's trace is of a kind that is not decoded";

	if (contents->setup.type == PERF_TRACE_NONE && !contents->aux_bytes)
		why = "perf recorded none";
	else if (!contents->aux_bytes)
		why = "perf set up a trace, but the file holds no trace bytes";
	else if (contents->setup.type == PERF_TRACE_CORESIGHT)
		why = "the file's CoreSight trace does not say that it is ETMv4 or ETE";

	for (size_t i = 0; i < contents->file.header.event_count; i++) {
		const struct perf_event_attr *attr = &contents->file.header.events[i].attr;

		if (attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_DUMMY)
			continue;
		manifest->recorder.kernel |= !attr->exclude_kernel;
		manifest->recorder.user |= !attr->exclude_user;
	}
	if (!(manifest->recorder.why = strdup(why)))
		return -ENOMEM;
	return contents->setup.type || contents->aux_bytes ? manifest_warn(manifest, "%s", why) : 0;
}

static int join_traces(struct perf_contents *contents, struct manifest *manifest, struct error *error)
{
	struct shortage shortage = {0};
	int r = trace_load_library(TRACE_INTEL_PT, error);

	if (r < 0)
		return r;
	r = perf_trace_describe(&contents->setup, &contents->file.header, manifest);
	if (r == -EBADMSG)
		return error_set(error, r,
				 "it has an Intel PT trace, but no event that says how it was set up");
	manifest->tsc.reference = contents->aux_tsc;
	for (size_t i = 0; i < contents->queues.count && r >= 0; i++) {
		struct perf_queue *queue = contents->queues.all[i];
		const struct buffer *bytes = &queue->trace.bytes;

		r = perf_trace_join(&queue->ring, &contents->setup, manifest, &queue->trace);
		contents->end_time = MAX(contents->end_time,
					 trace_end_time(manifest, bytes->data, bytes->size, &shortage));
		if (shortage.ran_short)
			r = -ENOMEM;
	}
	if (r == -EFBIG)
		return error_set(error, r, "a trace in it is over the limit of %s",
				 TEXT_SIZE(PERF_TRACE_MAX));
	return r < 0 ? error_set(error, r, "%m") : 0;
}

static int join_coresight(struct perf_contents *contents, struct manifest *manifest, struct error *error)
{
	int r = perf_coresight_join(&contents->coresight, &contents->file.header, &contents->queues,
				    manifest);

	if (r == -EFBIG)
		return error_set(error, r, "a trace in it is over the limit of %s",
				 TEXT_SIZE(PERF_TRACE_MAX));
	return r < 0 ? error_set(error, r, "%m") : 0;
}

static int add_hole(struct manifest *manifest, struct time_span span, unsigned kinds, enum hole_cause cause)
{
	if (!span.from)
		return 0;
	return manifest_add_hole(manifest,
				 (struct recorded_hole){span.from, span.until, HOLE_ALL_CPUS, kinds, cause});
}

static int describe_losses(const struct perf_contents *contents, struct manifest *manifest)
{
	const struct perf_losses *losses = &contents->losses;
	/* What a loss has put in doubt stays so. */
	const struct time_span names = {losses->count ? MAX(losses->items->span.from, 1) : 0, TIME_NEVER};

	if (add_hole(manifest, contents->lost, KNOWLEDGE_BIT(KNOWLEDGE_SAMPLES), HOLE_LOST) < 0 ||
	    add_hole(manifest, names, KNOWLEDGE_BIT(KNOWLEDGE_NAMES), HOLE_LOST) < 0 ||
	    add_hole(manifest, contents->throttled, KNOWLEDGE_BIT(KNOWLEDGE_SAMPLES), HOLE_THROTTLED) < 0)
		return -ENOMEM;
	if (!losses->records)
		return 0;
	return manifest_warn(manifest, "perf lost %" PRIu64 " records%s", losses->records,
			     losses->count ? ": code that may have been replaced meanwhile is " LOST_MAP_NAME
					   : ", none of them about tasks or code");
}

static int describe_recording(struct assembly *assembly)
{
	struct perf_contents *contents = &assembly->contents;
	struct perf_header *header = &contents->file.header;
	struct manifest *manifest = &assembly->manifest;
	char writer[64];

	snprintf(writer, sizeof(writer), "perf %s", header->version ? header->version : "?");
	manifest->writer = strdup(writer);
	manifest->host = TAKE_PTR(header->host);
	manifest->kernel_release = TAKE_PTR(header->release);
	manifest->architecture = TAKE_PTR(header->architecture);
	manifest->trigger.kind = strdup("end");
	manifest->trigger.reason = strdup("perf");
	manifest->trigger.detail = strdup(header->wall_time ? "end of a perf recording"
							    : "end of a perf recording (dated by its file)");
	manifest->trigger.time = contents->end_time;
	manifest->trigger.wall_time = header->wall_time
					      ? header->wall_time + (contents->end_time - header->clock_time)
					      : assembly->written_at;
	manifest->recorder.source =
		strdup(manifest->trace_format == TRACE_NONE ? "sampling"
							    : trace_format_name(manifest->trace_format));
	perf_queues_set_layouts(&contents->queues, manifest);
	if (!manifest->writer || !manifest->trigger.kind || !manifest->trigger.reason ||
	    !manifest->trigger.detail || !manifest->recorder.source)
		return -ENOMEM;
	if (header->follows_tasks && !(manifest->recorder.scope = strdup("the tasks that perf followed")))
		return -ENOMEM;
	if (perf_sampler_describe(&contents->sampler, manifest) < 0)
		return -ENOMEM;
	return describe_losses(contents, manifest);
}

static void describe_queue(const struct assembly *assembly, struct perf_queue *queue, struct cpu_info *info)
{
	const struct perf_contents *contents = &assembly->contents;
	bool coresight = assembly->manifest.trace_format == TRACE_CORESIGHT;
	bool untimed_trace = queue->trace.bytes.size && !assembly->manifest.tsc.mult && !coresight;

	info->frozen_at =
		queue->trace.read_at ? MIN(queue->trace.read_at, contents->end_time) : contents->end_time;
	info->trace_head = coresight ? queue->trace.bytes.size : 0;
	info->streams[STREAM_TRACE].wrapped = queue->trace.wrapped;
	/* With --overwrite, nothing says that a ring was lapped. So it holds from its own first record on. */
	if (contents->sampler.attr.write_backward)
		info->streams[STREAM_SAMPLES].from = info->streams[STREAM_SWITCHES].from = contents->end_time;
	if (contents->has_switches && queue->cpu >= 0 && !untimed_trace)
		return;
	/* Without switches to go by, only the trace of chosen tasks can say who ran. */
	queue->switch_count = 0;
	info->streams[STREAM_SWITCHES].wrapped =
		!queue->trace.bytes.size || !contents->file.header.follows_tasks;
}

static int explain_stand_ins(struct manifest *manifest, const struct perf_queues *queues, size_t first)
{
	const struct perf_queue *queue = queues->all[first];
	int number = manifest->cpus[first].cpu;

	if (queue->tid < 0)
		return manifest_warn(manifest,
				     "cpu%d is no CPU: it has what perf recorded without naming one", number);
	if (first + 1 == queues->count)
		return manifest_warn(manifest, "cpu%d is no CPU: it is thread %d, wherever that ran", number,
				     queue->tid);
	return manifest_warn(manifest, "cpu%d to cpu%d are no CPUs: each is one thread, wherever that ran",
			     number, manifest->cpus[queues->count - 1].cpu);
}

/* A queue that is no CPU gets a number that the machine did not have. */
static int describe_cpus(struct assembly *assembly)
{
	const struct perf_queues *queues = &assembly->contents.queues;
	struct manifest *manifest = &assembly->manifest;
	int next = (int)MIN(assembly->contents.file.header.cpu_count, (uint32_t)(CPUS_MAX - queues->count));
	size_t real = 0;

	manifest->cpus = calloc(queues->count + 1, sizeof(*manifest->cpus));
	if (!manifest->cpus)
		return -ENOMEM;
	manifest->cpu_count = queues->count;
	for (size_t i = 0; i < queues->count; i++) {
		struct perf_queue *queue = queues->all[i];

		real += queue->cpu >= 0;
		manifest->cpus[i].cpu = queue->cpu >= 0 ? queue->cpu : next;
		next = MAX(next, manifest->cpus[i].cpu + 1);
		describe_queue(assembly, queue, &manifest->cpus[i]);
	}
	return real < queues->count ? explain_stand_ins(manifest, queues, real) : 0;
}

static int find_code(struct assembly *assembly, const struct recording_options *options,
		     struct recording_input **input)
{
	struct perf_code_sources sources = {
		.header = &assembly->contents.file.header,
		.search = {options->symfs, assembly->written_at},
		.warn = options->warn,
		.kcore = assembly->kcore,
	};

	if (assembly->kcore_result == -ENOENT && assembly->manifest.trace_format != TRACE_NONE &&
	    assembly->manifest.recorder.kernel &&
	    manifest_warn(&assembly->manifest,
			  "the kernel's code is only in the directory that `perf record --kcore` writes") < 0)
		return -ENOMEM;
	assembly->kcore = NULL;

	struct perf_contents *contents = &assembly->contents;
	int r = perf_code_new(&contents->journal, &sources, &assembly->manifest, input);

	if (r < 0)
		return r;
	r = perf_losses_apply(&contents->losses, &contents->queues,
			      &assembly->manifest.layouts[STREAM_SAMPLES], *input,
			      &contents->journal.records);
	if (r < 0)
		(*input)->free(*input);
	return r;
}

static int add_queue(struct recording *recording, size_t index, struct perf_queue *queue)
{
	struct blob *streams[STREAM_KINDS] = {0};
	int r = perf_queue_take_streams(queue, &recording->manifest.cpus[index], streams);

	if (r < 0) {
		for (enum stream_kind kind = 0; kind < STREAM_KINDS; kind++)
			blob_free(streams[kind]);
		return r;
	}
	recording->cpus[index].breaks = TAKE_PTR(queue->trace.breaks);
	recording->cpus[index].break_count = queue->trace.break_count;
	return recording_add_streams(recording, index, streams);
}

static int note_damage(const struct assembly *assembly, struct recording *recording)
{
	const struct perf_file *file = &assembly->contents.file;
	int r = 0;

	if (assembly->kcore_result == -ENOMEM)
		return -ENOMEM;
	if (file->cut.text[0])
		r = recording_note_damage(recording, "%s", file->cut.text);
	if (r >= 0 && file->malformed)
		r = recording_note_damage(recording, "malformed records were skipped: %zu", file->malformed);
	if (r >= 0 && assembly->kcore_result < 0 && assembly->kcore_result != -ENOENT)
		r = recording_note_damage(recording, "%s", assembly->kcore_error.text);
	return r;
}

static int assemble(struct assembly *assembly, const struct recording_options *options,
		    struct recording **recording)
{
	CLEANUP(recording_freep) struct recording *made = NULL;
	struct perf_contents *contents = &assembly->contents;
	struct manifest *manifest = &assembly->manifest;
	struct recording_input *input;
	int r = manifest->trace_format == TRACE_NONE ? describe_missing_trace(contents, manifest) : 0;

	if (r < 0 || (r = describe_recording(assembly)) < 0 || (r = describe_cpus(assembly)) < 0 ||
	    (r = find_code(assembly, options, &input)) < 0 ||
	    (r = recording_new(manifest, &contents->journal.records, input, &made)) < 0)
		return r;
	for (size_t i = 0; i < contents->queues.count && r >= 0; i++)
		r = add_queue(made, i, contents->queues.all[i]);
	if (r < 0 || (r = note_damage(assembly, made)) < 0 || (r = recording_finish(made)) < 0)
		return r;
	*recording = TAKE_PTR(made);
	return 0;
}

struct reading {
	struct assembly *assembly;
	int fd, folder;
	struct error *error;
};

/* The records, and beside them the kcore, whose symbols take as long. */
static int read_part(void *context, size_t index)
{
	const struct reading *reading = context;
	struct assembly *assembly = reading->assembly;

	if (index == 0)
		return perf_contents_read(&assembly->contents, reading->fd, reading->folder, reading->error);
	assembly->kcore_result = perf_kcore_open(reading->folder, &assembly->kcore, &assembly->kcore_error);
	return 0;
}

int perf_input_open(int fd, int folder, const struct recording_options *options, struct recording **recording,
		    struct error *error)
{
	CLEANUP(assembly_done) struct assembly assembly = {.kcore_result = -ENOENT};
	struct perf_contents *contents = &assembly.contents;
	struct stat status;

	if (fstat(fd, &status) < 0)
		return error_set(error, negative_errno(), "%m");
	assembly.written_at = (uint64_t)status.st_mtim.tv_sec * NSEC_PER_SEC + status.st_mtim.tv_nsec;

	int r = parallel_for(2, folder < 0 ? 1 : 2, read_part,
			     &(struct reading){&assembly, fd, folder, error});

	if (r >= 0 && contents->setup.type == PERF_TRACE_INTEL_PT && contents->aux_bytes)
		r = join_traces(contents, &assembly.manifest, error);
	if (r >= 0 && contents->setup.type == PERF_TRACE_CORESIGHT && contents->coresight.unit_count &&
	    !contents->coresight.unknown_units && contents->aux_bytes)
		r = join_coresight(contents, &assembly.manifest, error);
	if (r < 0)
		return r;
	r = assemble(&assembly, options, recording);
	return r < 0 ? error_set(error, r, "%m") : 0;
}
