#include "daemon/crash-marks.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "daemon/recorder.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/log.h"

#define SINK_KEEPS_TRACE "CoreSight's sinks hand their trace over only when they stop"

static bool loses_trace(const struct recorder *recorder)
{
	const struct ring_set *trace = recorder->capture.sets[ROLE_TRACE];

	return trace && trace->ops == &coresight_source;
}

static int describe_samples_alone(struct manifest *manifest)
{
	manifest->trace_format = TRACE_NONE;
	free(manifest->recorder.source);
	manifest->recorder.source = strdup(sampling_source.name);
	manifest->recorder.why = strdup(SINK_KEEPS_TRACE);
	return manifest->recorder.source && manifest->recorder.why ? 0 : -ENOMEM;
}

static int describe(struct recorder *recorder, struct recorder_description *description)
{
	struct manifest *manifest = &description->manifest;
	uint64_t now = perf_clock_now();
	int r = snapshot_describe_recorder(&recorder->context, manifest);

	if (r >= 0 && loses_trace(recorder))
		r = describe_samples_alone(manifest);
	description->facts.generation = ++recorder->marks.generation;
	description->facts.wall_offset = perf_clock_to_wall(now) - now;
	description->facts.recorded_cpus = (uint32_t)capture_cpu_count(&recorder->capture);
	tracker_describe(recorder->context.tracker, &description->facts);
	description->cache = realpath(recorder->cache, NULL);
	return r < 0 ? r : description->cache ? 0 : negative_errno();
}

static int mark_set(struct ring_set *set, enum mark_role role, struct ring_mark *mark)
{
	int r = 0;

	for (size_t i = 0; set && i < set->cpu_count && r >= 0; i++) {
		struct source_cpu *cpu = &set->cpus[i];

		mark->identity.role = role;
		mark->identity.cpu = cpu->cpu;
		mark->identity.started_at = cpu->started_at;
		mark->opened_at = cpu->replaced_at ?: cpu->opened_at;
		mark->opened_by = cpu->replaced_at ? cpu->replaced_for : cpu->opened_by;
		mark->identity.unsettled = WRITERS_IN_FLIGHT * set->source.record_max;
		r = perf_ring_mark(&cpu->ring, mark);
	}
	return r;
}

static int mark_rings(struct recorder *recorder)
{
	static const enum mark_role roles[ROLES] = {[ROLE_TRACE] = MARK_TRACE,
						    [ROLE_SAMPLES] = MARK_SAMPLES,
						    [ROLE_SWITCHES] = MARK_SWITCHES,
						    [ROLE_WAITS] = MARK_WAITS};
	CLEANUP(recorder_description_done) struct recorder_description description = {0};
	struct ring_mark mark = {.identity.instance = tracker_instance(recorder->context.tracker)};
	int r = describe(recorder, &description);

	if (r >= 0)
		r = recorder_description_pack(&description, mark.description);
	if (r < 0)
		return r;
	mark.description_size = (uint32_t)r;
	r = tracker_mark_rings(recorder->context.tracker, &mark);
	for (int role = 0; role < ROLES && r >= 0; role++)
		if (role != ROLE_TRACE || !loses_trace(recorder))
			r = mark_set(recorder->capture.sets[role], roles[role], &mark);
	return r;
}

void crash_marks_write(struct recorder *recorder)
{
	struct statfs disk;

	/* The kernel keeps no list of a command's events that a dump's reader could walk. */
	if (*recorder->command.line)
		return;
	if (!recorder->marks.generation && statfs(recorder->cache, &disk) == 0)
		recorder->marks.cache_in_memory = disk.f_type == TMPFS_MAGIC || disk.f_type == RAMFS_MAGIC;
	recorder->marks.result = mark_rings(recorder);
	if (recorder->marks.result < 0)
		log_warning("cannot mark the rings for a crash dump: %s", strerror(-recorder->marks.result));
}

json_t *crash_marks_losses(const struct recorder *recorder)
{
	struct recorder_facts facts = {0};

	if (*recorder->command.line)
		return json_pack("[s]", "everything: only a command is recorded");

	json_t *losses = json_array();

	if (recorder->marks.result < 0)
		json_array_append_new(losses, json_sprintf("everything: the rings could not be marked: %s",
							   strerror(-recorder->marks.result)));
	if (loses_trace(recorder))
		json_array_append_new(losses, json_string("the trace: " SINK_KEEPS_TRACE));
	tracker_describe(recorder->context.tracker, &facts);
	if (!facts.journal_id)
		json_array_append_new(losses,
				      json_string("the code of programs and the names of most tasks: without "
						  "BPF, the journal is in memory that dumps leave out"));
	else if (recorder->marks.cache_in_memory)
		json_array_append_new(losses,
				      json_string("the code of programs: the cache is not on a disk"));
	else if (tracker_has_code_in_memory(recorder->context.tracker))
		json_array_append_new(
			losses,
			json_string("the code of some programs: the cache's disk has no room for it"));
	return losses;
}
