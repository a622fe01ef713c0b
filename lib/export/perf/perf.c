/* The folder of a perf export, which appears whole or not at all, and what its parts share. */
#include <fcntl.h>
#include <ftw.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common/base/io.h"
#include "common/base/text.h"
#include "lib/export/export.h"
#include "lib/export/perf/export.h"
#include "lib/export/trim/trim.h"
#include "lib/input/snapshot.h"
#include "lib/model/private-data.h"
#include "lib/trace/format.h"

int perf_export_create(int folder, const char *name)
{
	int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	return fd < 0 ? negative_errno() : fd;
}

int perf_export_close(int fd, int result)
{
	return close(fd) < 0 && result >= 0 ? negative_errno() : result;
}

int perf_export_file(int folder, const char *name, const struct buffer *content)
{
	int fd = perf_export_create(folder, name);

	return fd < 0 ? fd : perf_export_close(fd, write_all(fd, content->data, content->size));
}

static int list_mapping(void *context, const struct mapping *mapping)
{
	struct mapping_list *list = context;

	if (ARRAY_RESERVE(list->items, list->capacity, list->count + 1) < 0)
		return -ENOMEM;
	list->items[list->count++] = mapping;
	return 0;
}

static int compare_mappings(const void *a, const void *b)
{
	return mapping_compare_order(*(const struct mapping *const *)a, *(const struct mapping *const *)b);
}

int mapping_list_read(const struct history *history, int32_t pid, struct time_span span,
		      struct mapping_list *list)
{
	int r = history_mappings(history, pid, span, list_mapping, list);
	size_t kept = 0;

	if (r < 0 || !list->count)
		return r;
	qsort(list->items, list->count, sizeof(const struct mapping *), compare_mappings);
	for (size_t i = 0; i < list->count; i++)
		if (!kept || list->items[i] != list->items[kept - 1])
			list->items[kept++] = list->items[i];
	list->count = kept;
	return 0;
}

void mapping_list_done(struct mapping_list *list)
{
	free(list->items);
}

bool mapped_code_of(const struct journal_map *map, const struct object_extent *extent,
		    struct mapped_code *code)
{
	uint64_t from = MAX(extent->offset, map->offset);
	uint64_t until = MIN(extent->offset + extent->size, saturating_add(map->offset, map->size));

	if (extent->kind != EXTENT_CODE || from >= until)
		return false;
	*code = (struct mapped_code){map->start + (from - map->offset), until - from, from};
	return range_fits(code->address, code->size, UINT64_MAX);
}

static void export_done(struct perf_export *export)
{
	for (size_t i = 0; export->traces && i < export->recording->manifest.cpu_count; i++)
		pt_pieces_done(&export->traces[i]);
	free(export->traces);
	buffer_done(&export->records);
	unwinder_free(export->unwinder);
	closep(&export->folder);
}

/* Here perf would find code, and not know that it may be other than what ran. */
static bool misleads_perf(const struct recording *recording, const struct gap *gap)
{
	return gap->cause == GAP_LOST_RECORDS || gap->cause == GAP_CODE_CHANGED ||
	       (gap->cause == GAP_BEFORE_JOURNAL && is_kernel_address(recording, gap->address));
}

static void drop_misleading(struct perf_export *export, size_t cpu_index)
{
	struct pt_pieces *pieces = &export->traces[cpu_index];
	size_t count, at = 0, kept = 0;
	const struct found_gap *gaps =
		summary_gaps_of(export->summary, export->recording->manifest.cpus[cpu_index].cpu, &count);

	for (size_t i = 0; i < pieces->count; i++) {
		const struct pt_piece piece = pieces->items[i];
		uint64_t end =
			i + 1 < pieces->count ? MAX(pieces->items[i + 1].time, piece.time + 1) : TIME_NEVER;

		while (at < count && (!misleads_perf(export->recording, &gaps[at].gap) ||
				      (gaps[at].time < piece.time && gaps[at].until <= piece.time)))
			at++;
		if (at == count || gaps[at].time >= end)
			pieces->items[kept++] = piece;
		else if (kept)
			pieces->items[kept - 1].breaks_off = true;
	}
	export->dropped += pieces->count - kept;
	pieces->count = kept;
}

static int read_traces(struct perf_export *export)
{
	const struct recording *recording = export->recording;

	export->start = TIME_NEVER;
	export->traces = calloc(recording->manifest.cpu_count + 1, sizeof(*export->traces));
	if (!export->traces)
		return -ENOMEM;
	for (size_t i = 0; i < recording->manifest.cpu_count; i++) {
		const struct recording_cpu *cpu = &recording->cpus[i];
		int r;

		if (!query_has_cpu_index(export->query, i))
			continue;
		if (export->summary && (r = pt_pieces_read(recording, cpu, &export->traces[i])) < 0)
			return r;
		if (export->summary)
			drop_misleading(export, i);
		pt_pieces_unload(&export->traces[i]);
		if (export->traces[i].count)
			export->start = MIN(export->start, export->traces[i].items[0].time);
		if (cpu->sample_count)
			export->start = MIN(export->start, cpu->samples[0].origin.time);
	}
	/* Untimed code is taken as it was at the trigger. */
	if (!export->start || export->start == TIME_NEVER)
		export->start = recording->manifest.trigger.time;
	return 0;
}

static int fill_folder(const struct export_job *job, struct recording *recording, const struct query *query,
		       const struct summary *summary, const char *path)
{
	CLEANUP(export_done)
	struct perf_export export = {.recording = recording, .query = query, .summary = summary};
	int r;

	export.sideband = (struct record_writer){.out = &export.records, .id = EVENT_ID_SIDEBAND};
	export.folder = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (export.folder < 0)
		return negative_errno();
	export.unwinder = unwinder_new(recording);
	if (!export.unwinder)
		return -ENOMEM;
	if ((r = read_traces(&export)) < 0 || (r = perf_export_kernel(&export)) < 0 ||
	    (r = perf_export_tasks(&export)) < 0)
		return r;
	if (export.dropped)
		job->reader->options.warn(
			"%s: left out %zu trace segment%s that perf would decode against the wrong code",
			job->reader->path, export.dropped, plural(export.dropped));
	return perf_export_data(&export);
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int type UNUSED,
			struct FTW *place UNUSED)
{
	return remove(path);
}

static int make_folder(const struct export_job *job, struct recording *recording, const struct query *query,
		       const char *output)
{
	size_t length = strlen(output);
	CLEANUP(freep) char *partial = NULL;
	CLEANUP(summary_done) struct summary summary = {0};
	bool with_trace = !export_is_sampled(job);
	int r = with_trace ? trace_load_library(recording->manifest.trace_format, job->error) : 0;

	if (r >= 0 && with_trace)
		r = summary_take(job->reader, job->query, &summary, job->error);
	if (r < 0)
		return r;
	while (length > 1 && output[length - 1] == '/')
		length--;
	if (asprintf(&partial, "%.*s.partial-XXXXXX", (int)length, output) < 0) {
		partial = NULL;
		return -ENOMEM;
	}
	if (!mkdtemp(partial))
		return error_set(job->error, negative_errno(), "cannot create %s: %m", output);

	r = fill_folder(job, recording, query, with_trace ? &summary : NULL, partial);
	if (r >= 0)
		r = reader_check(job->reader, job->error);
	if (r >= 0 && recording != job->reader->recording)
		r = recording_check(recording, job->error);
	/* This takes the place of an empty folder, and of nothing else. */
	if (r >= 0 && rename(partial, output) < 0)
		r = negative_errno();
	if (r >= 0)
		return 0;
	nftw(partial, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
	return error_set(job->error, r, "cannot write %s: %m", output);
}

/* perf could not apply the filters to a trace as a query does, so it gets a trimmed one. */
static int open_trimmed(const struct export_job *job, struct recording **trimmed)
{
	CLEANUP(snapshot_parts_done) struct snapshot_parts parts = {0};
	CLEANUP(closep) int fd = memfd_create("trimmed", MFD_CLOEXEC);
	int r = fd < 0 ? negative_errno() : trim_recording(job->reader, job->query, 0, &parts, job->error);

	if (r >= 0)
		r = snapshot_write(&parts, fd, job->error);
	return r < 0 ? r
		     : snapshot_input_open(take_fd(&fd), &(struct recording_options){0}, trimmed, job->error);
}

int export_perf(const struct export_job *job, const char *folder)
{
	CLEANUP(recording_freep) struct recording *trimmed = NULL;
	int r = 0;

	if (job->query->recording->manifest.trace_format == TRACE_CORESIGHT && !export_is_sampled(job))
		return error_set(
			job->error, -EOPNOTSUPP,
			"a CoreSight trace cannot be written for perf; with --samples, its samples can");
	if (query_chooses_tasks(job->query) || query_chooses_time(job->query) ||
	    private_data_find(job->reader->recording).stack_as_code)
		r = open_trimmed(job, &trimmed);
	if (r < 0)
		return r;
	if (!trimmed)
		return make_folder(job, job->reader->recording, job->query, folder);

	const struct query all = query_all(trimmed);

	return make_folder(job, trimmed, &all, folder);
}
