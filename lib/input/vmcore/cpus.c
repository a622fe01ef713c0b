/* The rings of each CPU, as the streams of a snapshot. */
#include "common/base/parse.h"
#include "common/base/text.h"
#include "common/format/journal/call-chain.h"
#include "lib/input/vmcore/recovery.h"
#include "lib/input/vmcore/ring-window.h"
#include "lib/input/vmcore/trace-ring.h"
#include "lib/trace/pt/unwrap.h"

enum { CPU_WARNINGS_MAX = 8 };

static const enum mark_role ring_roles[STREAM_KINDS] = {
	[STREAM_TRACE] = MARK_TRACE,       [STREAM_EVENTS] = MARK_TRACE, [STREAM_SAMPLES] = MARK_SAMPLES,
	[STREAM_SWITCHES] = MARK_SWITCHES, [STREAM_WAITS] = MARK_WAITS,
};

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

/* What a ring holds, oldest first. */
struct unrolled_ring {
	struct buffer bytes;
	bool wrapped;
	bool windowed; /* only its newest part was read */
	uint64_t missing_bytes;
};

static void unrolled_ring_done(struct unrolled_ring *unrolled)
{
	buffer_done(&unrolled->bytes);
}

static int read_records(struct recovery *recovery, const struct found_ring *ring, enum stream_kind kind,
			struct unrolled_ring *unrolled)
{
	CLEANUP(ring_image_done) struct ring_image image = {0};
	/* The trace cannot be read without its own records, which are few. */
	int r = ring_window_read(recovery->kernel->core, ring, false,
				 kind == STREAM_EVENTS ? 0 : recovery->ring_max, &image);

	if (r < 0)
		return r;
	unrolled->missing_bytes = image.missing * image.page_size;
	unrolled->windowed = image.size < ring->identity.data_size;

	uint64_t head = image.header.data_head;
	size_t valid = MIN(ring_image_run(&image, head % image.size),
			   saturating_sub(ring->identity.data_size, ring->identity.unsettled));

	perf_mend_backward(&recovery_manifest(recovery)->layouts[kind], image.bytes, image.size, head, valid);
	return perf_unroll_backward(image.bytes, image.size, head, valid, &unrolled->bytes,
				    &unrolled->wrapped);
}

/* When the CPU's trace last stopped; 0 if its head cannot be trusted. */
static uint64_t stop_time(struct recovery *recovery, size_t index)
{
	uint64_t stopped_at = newest_time(&recovery_manifest(recovery)->layouts[STREAM_EVENTS],
					  &recovery->parts.streams[index].of[STREAM_EVENTS], true);

	/* The driver has then read its head from registers that were cleared. */
	return recovery->unpowered_at && stopped_at > recovery->unpowered_at ? 0 : stopped_at;
}

/* `trace` is left without its bytes, which go to `unrolled`. */
static int read_trace(struct recovery *recovery, const struct found_ring *ring, uint64_t stopped_at,
		      struct recovered_trace *trace, struct unrolled_ring *unrolled)
{
	CLEANUP(ring_image_done) struct ring_image image = {0};
	struct vmcore *core = recovery->kernel->core;
	uint64_t crash_time;
	/* Only kdump dates a crash. A hypervisor's dump stops all CPUs at once. */
	uint64_t crash_end =
		vmcore_number(core, "CRASHTIME", &crash_time) >= 0 ? recovery->ended_at : TIME_NEVER;
	int r = ring_window_read(core, ring, true, recovery->ring_max, &image);

	if (r < 0 ||
	    (r = trace_ring_order(recovery_manifest(recovery), &image, stopped_at, crash_end, trace)) < 0)
		return r;
	*unrolled = (struct unrolled_ring){
		.bytes = trace->bytes,
		.wrapped = trace->wrapped || image.header.aux_head % ring->identity.aux_size >= image.size,
		.windowed = image.size < ring->identity.aux_size,
		.missing_bytes = image.missing * image.page_size,
	};
	trace->bytes = (struct buffer){0};
	return 0;
}

int recovery_read_stream(struct recovery *recovery, const struct history *history, size_t index,
			 enum stream_kind kind, struct buffer *bytes)
{
	CLEANUP(unrolled_ring_done) struct unrolled_ring unrolled = {0};
	const struct manifest *manifest = recovery_manifest(recovery);
	const struct found_ring *ring =
		found_ring_of(recovery->recorder, ring_roles[kind], manifest->cpus[index].cpu);
	struct chain_sieve sieve = {.history = history};
	struct recovered_trace trace;

	if (!ring || !manifest->cpus[index].streams[kind].present)
		return 0;

	int r = kind == STREAM_TRACE
			? read_trace(recovery, ring, stop_time(recovery, index), &trace, &unrolled)
			: read_records(recovery, ring, kind, &unrolled);

	if (r < 0)
		return r;
	*bytes = unrolled.bytes;
	unrolled.bytes = (struct buffer){0};
	if (stream_has_samples(kind))
		bytes->size = chain_sift_records(&sieve, &manifest->layouts[kind], bytes->data, bytes->size);
	return 0;
}

/* Describes the ring's stream, and counts what it lacks. */
static struct stream_info account_for(struct recovery *recovery, const struct found_ring *ring,
				      const struct unrolled_ring *unrolled)
{
	recovery->missing_bytes += unrolled->missing_bytes;
	if (!unrolled->wrapped)
		return (struct stream_info){
			.present = true, .from = ring->opened_at, .before = ring->opened_by};
	recovery->shortened |= unrolled->windowed;
	return (struct stream_info){.present = true,
				    .wrapped = true,
				    .before = unrolled->missing_bytes ? HOLE_DAMAGED
					      : unrolled->windowed    ? HOLE_SIZE
								      : HOLE_LAPPED};
}

static int add_cpu(struct recovery *recovery, int cpu)
{
	struct manifest *manifest = recovery_manifest(recovery);
	CLEANUP(snapshot_streams_done) struct snapshot_streams streams = {0};
	struct cpu_info info = {.cpu = cpu};

	for (enum stream_kind kind = STREAM_EVENTS; kind < STREAM_KINDS; kind++) {
		const struct found_ring *ring = found_ring_of(recovery->recorder, ring_roles[kind], cpu);

		if (!is_recorded(manifest, kind))
			continue;
		/* A ring that is not there has lost all its past. */
		info.streams[kind] =
			(struct stream_info){.present = true, .wrapped = true, .before = HOLE_DAMAGED};
		if (!ring)
			continue;

		CLEANUP(unrolled_ring_done) struct unrolled_ring unrolled = {0};
		int r = read_records(recovery, ring, kind, &unrolled);

		if (r >= 0 && kind == STREAM_SAMPLES && ring->paused_until > ring->paused_from)
			r = manifest_add_hole(manifest,
					      (struct recorded_hole){ring->paused_from, ring->paused_until,
								     cpu, KNOWLEDGE_BIT(KNOWLEDGE_SAMPLES),
								     HOLE_MULTIPLEXED});
		if (r < 0)
			return r;
		info.streams[kind] = account_for(recovery, ring, &unrolled);
		info.started_at = info.started_at ? info.started_at : ring->identity.started_at;
		recovery->ended_at = MAX(recovery->ended_at,
					 newest_time(&manifest->layouts[kind], &unrolled.bytes, false));
		if (kind == STREAM_EVENTS) {
			streams.of[kind] = unrolled.bytes;
			unrolled.bytes = (struct buffer){0};
		}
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

static int add_no_trace(struct manifest *manifest, int cpu, enum hole_cause cause)
{
	return manifest_add_hole(
		manifest, (struct recorded_hole){0, TIME_NEVER, cpu, KNOWLEDGE_BIT(KNOWLEDGE_TRACE), cause});
}

static int add_trace(struct recovery *recovery, size_t index, size_t *warnings)
{
	struct manifest *manifest = recovery_manifest(recovery);
	struct cpu_info *info = &manifest->cpus[index];
	const struct found_ring *ring = found_ring_of(recovery->recorder, MARK_TRACE, info->cpu);
	uint64_t stopped_at = stop_time(recovery, index);
	CLEANUP(unrolled_ring_done) struct unrolled_ring unrolled = {0};
	struct recovered_trace trace;
	struct time_span synced;

	if (!ring)
		return add_no_trace(manifest, info->cpu, HOLE_DAMAGED);

	int r = read_trace(recovery, ring, stopped_at, &trace, &unrolled);

	if (r < 0 || (r = pt_sync_times(manifest, &unrolled.bytes, &synced)) < 0)
		return r;
	/* The window then lies anywhere in the trace, and its two ends do not join. */
	if (trace.unfrozen && unrolled.windowed) {
		recovery->shortened = true;
		if ((*warnings)++ < CPU_WARNINGS_MAX)
			r = manifest_warn(
				manifest,
				"CPU %d did not stop at the crash, and its trace needs the whole ring",
				info->cpu);
		return r < 0 ? r : add_no_trace(manifest, info->cpu, HOLE_SIZE);
	}
	recovery->trace_starts[index] = synced.from;
	info->streams[STREAM_TRACE] = account_for(recovery, ring, &unrolled);
	info->streams[STREAM_TRACE].size = unrolled.bytes.size;
	info->unfrozen = trace.unfrozen;
	/* A cgroup's trace stops whenever its tasks do, and covers the time after that all the same. */
	if (trace.unfrozen || unrolled.missing_bytes)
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

	for (enum stream_kind kind = STREAM_EVENTS; kind < STREAM_KINDS; kind++)
		missing += is_recorded(manifest, kind) ? cpus : 0;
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
	if (r >= 0 && recovery->shortened)
		r = manifest_warn(manifest, "no more than the newest %s of each ring was recovered",
				  TEXT_SIZE(recovery->ring_max));
	return r;
}

int recovery_add_traces(struct recovery *recovery)
{
	struct manifest *manifest = recovery_manifest(recovery);
	size_t warnings = 0;
	int r = 0;

	recovery->trace_starts = calloc(manifest->cpu_count + 1, sizeof(*recovery->trace_starts));
	if (!recovery->trace_starts)
		return -ENOMEM;
	for (size_t i = 0; i < manifest->cpu_count && r >= 0; i++) {
		manifest->cpus[i].frozen_at = recovery->ended_at;
		for (enum stream_kind kind = STREAM_SAMPLES; kind < STREAM_KINDS; kind++)
			manifest->cpus[i].streams[kind].until = recovery->ended_at;
		if (manifest->trace_format != TRACE_NONE)
			r = add_trace(recovery, i, &warnings);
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
