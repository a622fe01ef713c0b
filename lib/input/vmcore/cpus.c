/* The rings of each CPU, as the streams of a snapshot. */
#include "common/base/parse.h"
#include "common/base/text.h"
#include "lib/input/vmcore/recovery.h"
#include "lib/input/vmcore/trace-ring.h"

enum { CPU_WARNINGS_MAX = 8 };

static const struct {
	enum mark_role role;
	enum stream_kind kind;
} record_rings[] = {{MARK_TRACE, STREAM_EVENTS},
		    {MARK_SAMPLES, STREAM_SAMPLES},
		    {MARK_SWITCHES, STREAM_SWITCHES},
		    {MARK_WAITS, STREAM_WAITS}};

static bool is_recorded(const struct manifest *manifest, enum stream_kind kind)
{
	if (kind == STREAM_WAITS)
		return manifest->recorder.wait_frequency;
	return kind != STREAM_EVENTS || manifest->trace_format != TRACE_NONE;
}

/* Of the newest record, or with aux_only of the newest stop of the trace. 0 if there is none. */
static uint64_t newest_time(const struct perf_layout *layout, const struct buffer *records, bool aux_only)
{
	const struct perf_event_header *record;
	struct perf_origin origin;
	uint64_t newest = 0;

	for (size_t offset = 0; perf_record_next(records->data, records->size, &offset, &record) > 0;)
		if ((!aux_only || record->type == PERF_RECORD_AUX) &&
		    perf_parse_origin(layout, record, &origin) >= 0)
			newest = MAX(newest, origin.time);
	return newest;
}

static int read_records(struct recovery *recovery, const struct found_ring *ring,
			const struct perf_layout *layout, struct buffer *records, bool *wrapped)
{
	CLEANUP(ring_image_done) struct ring_image image = {0};
	int r = ring_image_read(recovery->kernel->core, ring, false, &image);

	if (r < 0)
		return r;
	recovery->missing_bytes += image.missing * image.page_size;

	size_t valid = MIN(ring_image_run(&image, image.header.data_head % image.size),
			   saturating_sub(image.size, ring->identity.unsettled));

	perf_mend_backward(layout, image.bytes, image.size, image.header.data_head, valid);
	return perf_unroll_backward(image.bytes, image.size, image.header.data_head, valid, records, wrapped);
}

static struct stream_info describe_stream(const struct found_ring *ring, bool wrapped, bool lacks_pages)
{
	if (wrapped)
		return (struct stream_info){
			.present = true, .wrapped = true, .before = lacks_pages ? HOLE_DAMAGED : HOLE_LAPPED};
	return (struct stream_info){.present = true, .from = ring->opened_at, .before = ring->opened_by};
}

static int add_cpu(struct recovery *recovery, int cpu)
{
	struct manifest *manifest = recovery_manifest(recovery);
	CLEANUP(snapshot_streams_done) struct snapshot_streams streams = {0};
	struct cpu_info info = {.cpu = cpu};

	for (size_t i = 0; i < ARRAY_SIZE(record_rings); i++) {
		const struct found_ring *ring = found_ring_of(recovery->recorder, record_rings[i].role, cpu);
		enum stream_kind kind = record_rings[i].kind;

		if (!is_recorded(manifest, kind))
			continue;
		/* A ring that is not there has lost all its past. */
		info.streams[kind] =
			(struct stream_info){.present = true, .wrapped = true, .before = HOLE_DAMAGED};
		if (!ring)
			continue;

		uint64_t missing = recovery->missing_bytes;
		bool wrapped;
		int r = read_records(recovery, ring, &manifest->layouts[kind], &streams.of[kind], &wrapped);

		if (r >= 0 && kind == STREAM_SAMPLES && ring->paused_until > ring->paused_from)
			r = manifest_add_hole(manifest,
					      (struct recorded_hole){ring->paused_from, ring->paused_until,
								     cpu, KNOWLEDGE_BIT(KNOWLEDGE_SAMPLES),
								     HOLE_MULTIPLEXED});
		if (r < 0)
			return r;
		info.streams[kind] = describe_stream(ring, wrapped, recovery->missing_bytes > missing);
		info.started_at = info.started_at ? info.started_at : ring->identity.started_at;
		recovery->ended_at = MAX(recovery->ended_at,
					 newest_time(&manifest->layouts[kind], &streams.of[kind], false));
	}
	return snapshot_add_cpu(&recovery->parts, &info, &streams);
}

static int warn_of_cpu(struct manifest *manifest, const struct found_ring *ring,
		       const struct recovered_trace *trace, size_t *warnings)
{
	const char *problem = NULL;

	if (trace->overwritten)
		problem =
			"did not stop at the crash, and its later trace has replaced some or all from before";
	else if (trace->unfrozen)
		problem = "did not stop at the crash, so its trace ends at its last timestamp";
	/* A later freeze is the recorder's answer to the oops. */
	else if (ring->paused_until == TIME_NEVER && ring->paused_from < manifest->trigger.time)
		problem = "was not being traced at the crash, which came during a snapshot";
	if (!problem || (*warnings)++ >= CPU_WARNINGS_MAX)
		return 0;
	return manifest_warn(manifest, "CPU %d %s", ring->identity.cpu, problem);
}

static int add_trace(struct recovery *recovery, size_t index, uint64_t crash_end, size_t *warnings)
{
	struct manifest *manifest = recovery_manifest(recovery);
	struct cpu_info *info = &manifest->cpus[index];
	struct buffer *streams = recovery->parts.streams[index].of;
	const struct found_ring *ring = found_ring_of(recovery->recorder, MARK_TRACE, info->cpu);
	uint64_t stopped_at = newest_time(&manifest->layouts[STREAM_EVENTS], &streams[STREAM_EVENTS], true);
	CLEANUP(ring_image_done) struct ring_image image = {0};
	struct recovered_trace trace;

	if (!ring)
		return manifest_add_hole(manifest, (struct recorded_hole){0, TIME_NEVER, info->cpu,
									  KNOWLEDGE_BIT(KNOWLEDGE_TRACE),
									  HOLE_DAMAGED});
	/* The driver has then read its head from registers that were cleared. */
	if (recovery->unpowered_at && stopped_at > recovery->unpowered_at)
		stopped_at = 0;

	int r = ring_image_read(recovery->kernel->core, ring, true, &image);

	if (r < 0 || (r = trace_ring_order(manifest, &image, stopped_at, crash_end, &trace)) < 0)
		return r;
	recovery->missing_bytes += image.missing * image.page_size;
	streams[STREAM_TRACE] = trace.bytes;
	info->streams[STREAM_TRACE] = describe_stream(ring, trace.wrapped, image.missing);
	info->streams[STREAM_TRACE].size = trace.bytes.size;
	info->unfrozen = trace.unfrozen;
	/* A cgroup's trace stops whenever its tasks do, and covers the time after that all the same. */
	if (trace.unfrozen || image.missing)
		info->frozen_at = 0;
	else if (!manifest->recorder.scope || ring->paused_until == TIME_NEVER)
		info->frozen_at = stopped_at;
	return warn_of_cpu(manifest, ring, &trace, warnings);
}

static int warn_of_losses(struct recovery *recovery, size_t cpu_warnings)
{
	const struct found_recorder *recorder = recovery->recorder;
	struct manifest *manifest = recovery_manifest(recovery);
	size_t cpus = recorder->description.facts.recorded_cpus;
	size_t missing = 0;
	int r = 0;

	for (size_t i = 0; i < ARRAY_SIZE(record_rings); i++)
		missing += is_recorded(manifest, record_rings[i].kind) ? cpus : 0;
	for (size_t i = 0; i < recorder->ring_count; i++)
		missing -= missing && recorder->rings[i].identity.role != MARK_SIDEBAND;
	manifest->recorder.cpus_left_out |= manifest->cpu_count < cpus;
	if (manifest->cpu_count < cpus)
		r = manifest_add_hole(manifest,
				      (struct recorded_hole){0, recovery->ended_at + 1, HOLE_OTHER_CPU,
							     KNOWLEDGE_OF_RINGS, HOLE_DAMAGED});
	if (r >= 0 && cpu_warnings > CPU_WARNINGS_MAX)
		r = manifest_warn(manifest, "the traces of %zu more CPUs end early",
				  cpu_warnings - CPU_WARNINGS_MAX);
	if (r >= 0 && missing)
		r = manifest_warn(manifest, "the dump lacks %zu of the rings", missing);
	if (r >= 0 && recovery->missing_bytes)
		r = manifest_warn(manifest, "the dump lacks %s of the rings' pages",
				  TEXT_SIZE(recovery->missing_bytes));
	return r;
}

int recovery_add_traces(struct recovery *recovery)
{
	struct manifest *manifest = recovery_manifest(recovery);
	uint64_t crash_time;
	/* Only kdump dates a crash. A hypervisor's dump stops all CPUs at once. */
	bool by_kdump = vmcore_number(recovery->kernel->core, "CRASHTIME", &crash_time) >= 0;
	size_t warnings = 0;
	int r = 0;

	for (size_t i = 0; i < manifest->cpu_count && r >= 0; i++) {
		manifest->cpus[i].frozen_at = recovery->ended_at;
		for (enum stream_kind kind = STREAM_SAMPLES; kind < STREAM_KINDS; kind++)
			manifest->cpus[i].streams[kind].until = recovery->ended_at;
		if (manifest->trace_format != TRACE_NONE)
			r = add_trace(recovery, i, by_kdump ? recovery->ended_at : TIME_NEVER, &warnings);
	}
	return r < 0 ? r : warn_of_losses(recovery, warnings);
}

int recovery_add_cpus(struct recovery *recovery)
{
	const struct found_recorder *recorder = recovery->recorder;
	struct cpu_mask cpus = {0};
	int r = 0;

	for (size_t i = 0; i < recorder->ring_count; i++)
		if (recorder->rings[i].identity.role != MARK_SIDEBAND)
			cpu_mask_add(&cpus, recorder->rings[i].identity.cpu);
	for (int cpu = 0; cpu < CPUS_MAX && r >= 0; cpu++)
		if (cpu_mask_has(&cpus, cpu))
			r = add_cpu(recovery, cpu);
	return r;
}
