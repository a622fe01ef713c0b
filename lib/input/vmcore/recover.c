#include "lib/input/vmcore/recover.h"

#include <assert.h>

#include "lib/input/vmcore/recovery.h"
#include "lib/trace/format.h"

struct recovered {
	struct kernel kernel;
	struct vmcore_scan scan;
	struct recovery recovery;
};

static bool has_rings(const struct found_recorder *recorder)
{
	for (size_t i = 0; i < recorder->ring_count; i++)
		if (recorder->rings[i].identity.role != MARK_SIDEBAND && recorder->rings[i].data_pages)
			return true;
	return false;
}

/*
 * The marks of a recorder that was killed stay in memory that is free, which only a search meets. Its journal
 * tells, because a BPF array has its address no longer than it lives.
 */
static bool was_running(const struct found_recorder *recorder, const struct kernel *kernel)
{
	return recorder->listed || recorder->journal || !recorder->description.facts.journal_id ||
	       vmcore_is_cut(kernel->core);
}

/* One with hardware trace has most to tell. Among equals, the one that has run longest is the system's. */
static bool is_better(const struct found_recorder *a, const struct found_recorder *b)
{
	bool a_traces = a->description.manifest.trace_format != TRACE_NONE;
	bool b_traces = b->description.manifest.trace_format != TRACE_NONE;

	if (a_traces != b_traces)
		return a_traces;
	return !a->journal != !b->journal ? a->journal != 0 : a->instance < b->instance;
}

static int explain_absence(const struct recover_options *options, const struct kernel *kernel,
			   const struct vmcore_scan *scan, const struct error *detour, struct error *error)
{
	if (scan->foreign_version)
		return error_set(
			error, -EPROTONOSUPPORT,
			"its rings have marks of version %u, and this program reads version %d: use the "
			"release of Lookback that recorded them",
			scan->foreign_version, RING_MARK_VERSION);
	if (options->by_pid && scan->count)
		return error_set(error, -ESRCH, "no lookbackd with pid %d was recording", options->pid);
	if (vmcore_is_cut(kernel->core))
		return error_set(
			error, -ENODATA,
			"the dump is cut off, and no rings of lookbackd can be found in what is left%s%s",
			*detour->text ? ": " : "", detour->text);
	if (*detour->text)
		return error_set(error, -ENOENT,
				 "%s, and a search of all memory found no lookbackd that was recording",
				 detour->text);
	return error_set(error, -ENOENT, "no lookbackd was recording the machine when it crashed");
}

static struct found_recorder *choose(const struct recover_options *options, const struct kernel *kernel,
				     const struct vmcore_scan *scan)
{
	struct found_recorder *best = NULL;

	for (struct found_recorder *found = scan->recorders; found < scan->recorders + scan->count; found++) {
		struct found_recorder *other = found;

		if (!found->description.cache || !has_rings(found) || !was_running(found, kernel) ||
		    (options->by_pid && found->description.manifest.recorder.pid != options->pid))
			continue;
		if (!best || is_better(found, best)) {
			other = best;
			best = found;
		}
		if (other)
			options->passed_over(options->context, other->description.manifest.recorder.pid);
	}
	return best;
}

static void recovery_done(struct recovery *recovery)
{
	snapshot_parts_done(&recovery->parts);
	code_uses_done(&recovery->uses);
	history_free(recovery->history);
	buffer_done(&recovery->full_journal);
	free(recovery->trace_starts);
}

static int build(struct recovery *recovery, const struct error *detour)
{
	struct manifest *manifest = recovery_manifest(recovery);
	int r = vmcore_is_cut(recovery->kernel->core) ? manifest_warn(manifest, "the dump is cut off") : 0;

	if (r >= 0 && *detour->text)
		r = manifest_warn(manifest, "%s, so all memory was searched", detour->text);
	if (r < 0 || (r = recovery_add_cpus(recovery)) < 0 || (r = recovery_add_trigger(recovery)) < 0 ||
	    (r = recovery_add_traces(recovery)) < 0 || (r = recovery_add_journal(recovery)) < 0 ||
	    (r = recovery_find_uses(recovery)) < 0 || (r = recovery_add_kernel_code(recovery)) < 0)
		return r;
	return recovery_add_cached_code(recovery);
}

static int read_dump(const struct recover_options *options, struct recovered *recovered, struct error *error)
{
	struct kernel *kernel = &recovered->kernel;
	struct vmcore_scan *scan = &recovered->scan;
	struct recovery *recovery = &recovered->recovery;
	struct error detour = {""};
	int r = vmcore_scan_walk(kernel, scan, &detour);

	if (r == -ENOMEM || (r < 0 && (r = vmcore_scan_search(kernel, scan)) == -ENOMEM))
		return error_set(error, r, "%m");

	struct found_recorder *recorder = choose(options, kernel, scan);

	if (!recorder)
		return explain_absence(options, kernel, scan, &detour, error);
	if ((r = trace_load_library(recorder->description.manifest.trace_format, error)) < 0)
		return r;
	recovery->kernel = kernel;
	recovery->recorder = recorder;
	recovery->cache = options->cache ? options->cache : recorder->description.cache;
	recovery->ring_max = options->ring_max;
	recovery->parts.manifest = recorder->description.manifest;
	recorder->description.manifest = (struct manifest){0};
	r = build(recovery, &detour);
	kernel_keep_only_memory(kernel);
	return r < 0 ? error_set(error, r, "%m") : 0;
}

/* Either makes it seem that the dump lacks what it has. */
static int check_reads(const struct kernel *kernel, struct error *error)
{
	if (kernel->shortage.ran_short)
		return error_set(error, -ENOMEM, "%m");
	if (kernel->core && vmcore_is_overinflated(kernel->core))
		return error_set(error, -EBADMSG, "it unpacks past the limit of %d times its size",
				 VMCORE_INFLATION_MAX);
	return 0;
}

int vmcore_recover(const char *path, const struct recover_options *options, struct recovered **result,
		   struct error *error)
{
	CLEANUP(recovered_freep) struct recovered *recovered = calloc(1, sizeof(*recovered));

	assert(options->passed_over);
	if (!recovered)
		return error_set(error, -ENOMEM, "%m");
	shortage_begin();

	int r = kernel_open(path, options->keep_free, &recovered->kernel, error);

	if (r >= 0)
		r = read_dump(options, recovered, error);
	r = check_reads(&recovered->kernel, error) ?: r;
	if (r < 0)
		return r;
	vmcore_lift_inflation_limit(recovered->kernel.core);
	*result = TAKE_PTR(recovered);
	return 0;
}

const struct manifest *recovered_manifest(const struct recovered *recovered)
{
	return &recovered->recovery.parts.manifest;
}

static int read_stream(void *context, size_t index, enum stream_kind kind, struct buffer *bytes)
{
	struct recovery *recovery = context;
	int r = recovery_read_stream(recovery, recovery->history, index, kind, bytes);

	if (r < 0 || (r = check_reads(recovery->kernel, NULL)) < 0)
		return r;
	/* The manifest is written already, so the dump must give what it gave before. */
	return bytes->size == recovery_manifest(recovery)->cpus[index].streams[kind].size ? 0 : -EIO;
}

int recovered_write(struct recovered *recovered, int fd, struct error *error)
{
	struct recovery *recovery = &recovered->recovery;

	shortage_begin();
	return snapshot_write_from(&recovery->parts, read_stream, recovery, fd, error);
}

void recovered_free(struct recovered *recovered)
{
	if (!recovered)
		return;
	recovery_done(&recovered->recovery);
	vmcore_scan_done(&recovered->scan);
	kernel_done(&recovered->kernel);
	free(recovered);
}
