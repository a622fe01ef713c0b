#include "lib/input/streams.h"

#include <assert.h>

#include "common/format/archive/archive.h"
#include "lib/input/name-coverage.h"
#include "lib/input/outside-tasks.h"
#include "lib/input/samples.h"
#include "lib/input/tracks.h"
#include "lib/model/sample-weight.h"
#include "lib/trace/format.h"
#include "lib/unwind/unwind.h"

static int note_stream(struct recording *recording, const struct recording_cpu *cpu, enum stream_kind kind,
		       const char *problem)
{
	char member[32];

	return recording_note_damage(recording, "%s %s", stream_member(member, cpu->info->cpu, kind),
				     problem);
}

/* Records have no marks to find them by, so nothing after the first damage can be used. */
static int load_records(struct recording *recording, const struct recording_cpu *cpu, enum stream_kind kind,
			struct blob *blob, struct record_run *run)
{
	const struct stream_info *info = &cpu->info->streams[kind];
	const struct perf_event_header *record;
	size_t loaded = 0;

	*run = (struct record_run){.layout = &recording->manifest.layouts[kind], .wrapped = info->wrapped};
	if (!blob) {
		run->cut = info->present && info->size;
		return 0;
	}

	while (loaded < blob->size) {
		size_t step = MIN(blob->size - loaded, ARCHIVE_FRAME_SIZE);
		int r = blob_load(blob, loaded, step);

		if (r == -EBADMSG)
			break;
		if (r < 0)
			return r;
		loaded += step;
	}

	run->records = blob->data;
	run->loaded = loaded;
	for (size_t next = 0; perf_record_next(blob->data, loaded, &next, &record) > 0;)
		run->size = next;
	run->cut = run->size < blob->size || run->size < info->size;
	return run->cut ? note_stream(recording, cpu, kind, "is damaged: its newest records are lost") : 0;
}

static int read_samples(struct recording *recording, struct recording_cpu *cpu, enum stream_kind kind,
			const struct record_run *run)
{
	ssize_t malformed = samples_read(cpu, kind, run);

	return malformed > 0 ? note_stream(recording, cpu, kind, "has a malformed sample") : (int)malformed;
}

/* Undoes load_records(). */
static void unload_records(struct blob *blob, const struct record_run *run)
{
	for (size_t at = 0; at < run->loaded; at += ARCHIVE_FRAME_SIZE)
		blob_unload(blob, at, MIN(run->loaded - at, ARCHIVE_FRAME_SIZE));
}

static int drop_stacks(struct recording_cpu *cpu, const struct record_run runs[static STREAM_KINDS])
{
	int r = samples_drop_stacks(cpu);

	if (r < 0)
		return r;
	cpu->dropped_size = runs[STREAM_SAMPLES].size;
	cpu->dropped_wait_size = runs[STREAM_WAITS].size;
	unload_records(cpu->sample_records, &runs[STREAM_SAMPLES]);
	unload_records(cpu->wait_records, &runs[STREAM_WAITS]);
	return 0;
}

int recording_add_streams(struct recording *recording, size_t cpu_index,
			  struct blob *streams[static STREAM_KINDS])
{
	assert(cpu_index < recording->manifest.cpu_count);

	struct recording_cpu *cpu = &recording->cpus[cpu_index];
	CLEANUP(blob_freep) struct blob *events = streams[STREAM_EVENTS];
	CLEANUP(blob_freep) struct blob *switches = streams[STREAM_SWITCHES];
	struct record_run runs[STREAM_KINDS];
	int r = 0;

	assert(!cpu->trace && !cpu->sample_records && !cpu->wait_records);
	cpu->trace = streams[STREAM_TRACE];
	cpu->sample_records = streams[STREAM_SAMPLES];
	cpu->wait_records = streams[STREAM_WAITS];

	for (enum stream_kind kind = 0; kind < STREAM_KINDS && r >= 0; kind++) {
		const struct stream_info *info = &cpu->info->streams[kind];

		if (!streams[kind] && info->present && info->size)
			r = note_stream(recording, cpu, kind, "is missing");
		if (r >= 0 && kind != STREAM_TRACE)
			r = load_records(recording, cpu, kind, streams[kind], &runs[kind]);
	}
	if (r >= 0)
		r = read_samples(recording, cpu, STREAM_SAMPLES, &runs[STREAM_SAMPLES]);
	if (r >= 0)
		r = read_samples(recording, cpu, STREAM_WAITS, &runs[STREAM_WAITS]);
	if (r >= 0)
		r = tracks_read(recording, cpu, runs);
	if (r >= 0)
		r = switches_build(recording, cpu, &runs[STREAM_SWITCHES], &runs[STREAM_EVENTS]);
	if (r >= 0)
		r = outside_tasks_find(recording, cpu, &runs[STREAM_SWITCHES]);
	/* A trimmed file has only some waits, and lists its holes. */
	if (r >= 0)
		r = switches_sift_waits(cpu, &runs[STREAM_SWITCHES], !recording->manifest.trimmed.code);
	if (r >= 0)
		r = name_coverage_scan(recording, cpu);
	if (r >= 0)
		sample_weights_measure(recording, cpu_index);
	if (r >= 0 && recording->manifest.trace_format == TRACE_CORESIGHT && runs[STREAM_EVENTS].size)
		r = buffer_append(&cpu->aux_records, runs[STREAM_EVENTS].records, runs[STREAM_EVENTS].size);
	/* CoreSight's decoder goes by the samples to tell which process ran. */
	if (r >= 0 && recording->counts_samples_only && recording->manifest.trace_format != TRACE_CORESIGHT)
		r = drop_stacks(cpu, runs);
	return r;
}

int recording_finish(struct recording *recording)
{
	CLEANUP(unwinder_freep) struct unwinder *unwinder = unwinder_new(recording);
	int r = unwinder ? tracks_finish(recording) : -ENOMEM;

	sample_weights_finish(recording);
	if (r >= 0)
		unwind_cause(unwinder);
	if (r >= 0)
		r = trace_prepare(recording);
	for (size_t i = 0; i < recording->manifest.cpu_count && r >= 0; i++)
		r = unwind_cpu(unwinder, &recording->cpus[i]);
	return r;
}
