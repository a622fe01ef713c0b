#include "lib/export/trim/trim.h"

#include "lib/export/other-tasks.h"
#include "lib/export/trim/code.h"
#include "lib/model/perf-records.h"
#include "lib/trace/format.h"

/* Those of the CPUs come anew from their tracks. */
static void drop_holes_of_cpus(struct manifest *manifest)
{
	size_t kept = 0;

	for (size_t i = 0; i < manifest->hole_count; i++) {
		struct recorded_hole hole = manifest->holes[i];

		if (hole.cpu != HOLE_OTHER_CPU)
			hole.kinds &= KNOWLEDGE_BIT(KNOWLEDGE_NAMES);
		if (hole.kinds)
			manifest->holes[kept++] = hole;
	}
	manifest->hole_count = kept;
}

static int describe(const struct query *query, struct manifest *manifest, struct error *error)
{
	const struct perf_layout layout = {.sample_type = RECORD_TRAILER_FIELDS, .sample_id_all = true};
	int r = manifest_to_pass_on(query, manifest, error);

	if (r < 0)
		return r;
	manifest->layouts[STREAM_EVENTS] = manifest->layouts[STREAM_SWITCHES] = layout;
	manifest->layouts[STREAM_SAMPLES] = manifest->layouts[STREAM_WAITS] =
		(struct perf_layout){.sample_type = RECORD_SAMPLE_FIELDS, .sample_id_all = true};
	if (!trim_keeps_cause(query))
		manifest->cause = (struct trigger_cause){0};
	if (!trim_keeps_waits(query))
		manifest->recorder.wait_frequency = 0;
	drop_holes_of_cpus(manifest);
	manifest->trimmed.code = true;
	manifest->trimmed.cpus |= query->cpus != NULL;
	manifest->trimmed.tasks |= query_chooses_tasks(query);
	manifest->trimmed.from = MAX(manifest->trimmed.from, query->from);
	if (query->until != TIME_NEVER &&
	    (!manifest->trimmed.until || query->until < manifest->trimmed.until))
		manifest->trimmed.until = query->until;
	return 0;
}

static int refuse_damage(const struct reader *reader, struct error *error)
{
	int r = reader_check(reader, error);

	if (r < 0 || !reader->recording->damage_count)
		return r;
	return error_set(error, -EBADMSG, "%s is damaged, which a trimmed copy would hide", reader->path);
}

int trim_recording(struct reader *reader, const struct query *query, unsigned flags,
		   struct snapshot_parts *parts, struct error *error)
{
	struct trim trim = {reader, query, flags, parts, .first = TIME_NEVER, .error = error};
	CLEANUP(used_code_done) struct used_code used = {0};
	int r = refuse_damage(reader, error);

	if (r >= 0)
		r = trace_load_library(query->recording->manifest.trace_format, error);
	if (r >= 0)
		r = describe(query, &parts->manifest, error);
	for (size_t i = 0; i < query->recording->manifest.cpu_count && r >= 0; i++)
		if (query_has_cpu_index(query, i))
			r = trim_cpu(&trim, &query->recording->cpus[i]);
	if (r < 0)
		return r;
	if (trim.first > trim.last)
		return error_set(error, -ENODATA, "%s holds no trace and no sample of what was chosen%s",
				 reader->path,
				 query->from > query->recording->manifest.trigger.time
					 ? ": times before the trigger are negative"
					 : "");
	trim.last = MAX(trim.last, query->until);
	if ((r = trim_code(&trim, &used)) < 0 || (r = trim_journal(&trim, &used)) < 0)
		return r;
	return refuse_damage(reader, error);
}
