#include "lib/input/tracks.h"

#include "lib/input/name-coverage.h"

enum { INHERITED_HOLES_MAX = 64 };

static int add_recorded_holes(const struct manifest *manifest, int cpu, enum knowledge kind,
			      struct track *track)
{
	int r = 0;

	for (size_t i = 0; i < manifest->hole_count && r >= 0; i++) {
		const struct recorded_hole *hole = &manifest->holes[i];

		if (!(hole->kinds & KNOWLEDGE_BIT(kind)) || (hole->cpu != cpu && hole->cpu != HOLE_ALL_CPUS))
			continue;
		/* That is why there is no such ring. */
		if (!hole->from && hole->until == TIME_NEVER && kind != KNOWLEDGE_NAMES)
			track->before = hole->cause;
		r = track_add_hole(track, (struct hole){{hole->from, hole->until}, .cause = hole->cause});
	}
	return r;
}

struct scan {
	struct track *track;
	struct time_span seen; /* the times of the first record and of the last */
	uint64_t before_last;  /* the last time that is earlier than that */
	uint64_t throttled_at;
};

static int scan_record(struct scan *scan, uint32_t type, const struct perf_origin *origin)
{
	struct hole hole = {0};

	if (origin->time > scan->seen.until)
		scan->before_last = scan->seen.until;
	span_widen(&scan->seen, (struct time_span){origin->time, origin->time});
	/* It has the time of the first record after the loss, and may come before that or after it. */
	if (type == PERF_RECORD_LOST || type == PERF_RECORD_LOST_SAMPLES)
		hole = (struct hole){{scan->before_last + 1, origin->time}, .cause = HOLE_LOST};
	/* A CPU that has long been without a tick is throttled until its next. It loses only idle samples. */
	if (type == PERF_RECORD_THROTTLE && origin->tid != 0)
		scan->throttled_at = origin->time;
	if (type == PERF_RECORD_UNTHROTTLE && scan->throttled_at) {
		hole = (struct hole){{scan->throttled_at, origin->time}, .cause = HOLE_THROTTLED};
		scan->throttled_at = 0;
	}
	return track_add_hole(scan->track, hole);
}

static int scan_records(const struct record_run *run, struct scan *scan)
{
	const struct perf_event_header *record;
	struct perf_origin origin;
	int r = 0;

	for (size_t offset = 0; r >= 0 && perf_record_next(run->records, run->size, &offset, &record) > 0;)
		if (perf_parse_origin(run->layout, record, &origin) >= 0)
			r = scan_record(scan, record->type, &origin);
	if (r < 0 || !scan->throttled_at)
		return r;
	return track_add_hole(scan->track,
			      (struct hole){{scan->throttled_at, TIME_NEVER}, .cause = HOLE_THROTTLED});
}

static int read_track(const struct manifest *manifest, const struct cpu_info *cpu, enum stream_kind kind,
		      const struct record_run *run, struct track *track)
{
	const struct stream_info *info = &cpu->streams[kind];
	struct scan scan = {.track = track};
	int r = scan_records(run, &scan);

	track->span = scan.seen;
	track->first_record = scan.seen.from;
	if (run->cut) {
		track->after = HOLE_DAMAGED;
		track->before = scan.seen.from ? track->before : HOLE_DAMAGED;
	} else if (manifest->trimmed.code && info->from) {
		/* It has some records from outside that, and may lack those of other tasks within it. */
		track->span = (struct time_span){info->from, info->until};
	} else {
		uint64_t end = info->until ?: cpu->frozen_at ?: manifest->trigger.time;

		span_widen(&track->span, (struct time_span){info->wrapped ? 0 : info->from, 0});
		track->span.until = MIN(MAX(scan.seen.until, end), manifest->trimmed.until ?: TIME_NEVER);
	}
	return r;
}

static enum hole_cause cause_of_start(const struct manifest *manifest, const struct stream_info *info)
{
	return info->before ?: info->wrapped && !manifest->trimmed.code ? HOLE_LAPPED : HOLE_UNKNOWN;
}

int tracks_read(const struct recording *recording, struct recording_cpu *cpu,
		const struct record_run runs[static STREAM_KINDS])
{
	const struct manifest *manifest = &recording->manifest;
	int r = 0;

	for (enum knowledge kind = 0; kind < KNOWLEDGE_NAMES && r >= 0; kind++) {
		enum stream_kind stream = stream_of_knowledge(kind);
		const struct stream_info *info = &cpu->info->streams[stream];
		struct track *track = &cpu->tracks[kind];

		track->before = cause_of_start(manifest, info);
		track->after = manifest->trimmed.until ? HOLE_TRIMMED : HOLE_UNKNOWN;
		if (kind != KNOWLEDGE_TRACE && info->present && info->before != HOLE_TICKLESS)
			r = read_track(manifest, cpu->info, stream, &runs[stream], track);
		if (r >= 0)
			r = add_recorded_holes(manifest, cpu->info->cpu, kind, track);
		track_join_holes(track);
	}
	return r;
}

/*
 * Format 1 dates the opening of one ring of each CPU: the trace's, or else that of the samples. A reload may
 * have opened the others at any time, but did so for all CPUs at once. So a ring that was never lapped is
 * trusted from the first record that any CPU has of its kind, unless its own CPU came later.
 */
static void date_undated(struct recording *recording, enum knowledge kind)
{
	const struct manifest *manifest = &recording->manifest;
	/* A command's rings cannot change. */
	bool is_dated = (kind == KNOWLEDGE_SAMPLES && manifest->trace_format == TRACE_NONE) ||
			streq(manifest->trigger.kind ?: "", "exit");
	struct time_span any = {0};

	for (size_t i = 0; i < manifest->cpu_count; i++)
		span_widen(&any, recording->cpus[i].tracks[kind].span);
	for (size_t i = 0; i < manifest->cpu_count; i++) {
		const struct cpu_info *cpu = &manifest->cpus[i];
		const struct stream_info *info = &cpu->streams[stream_of_knowledge(kind)];
		struct track *track = &recording->cpus[i].tracks[kind];

		if (!info->present || info->wrapped || info->from || track->before != HOLE_UNKNOWN)
			continue;
		if (is_dated && cpu->started_at)
			span_widen(&track->span, (struct time_span){cpu->started_at, 0});
		else if (any.from)
			span_widen(&track->span, (struct time_span){MAX(any.from, cpu->started_at), 0});
	}
}

/* A task may wake on any CPU. */
static int join_switches(struct recording *recording)
{
	struct track *all = &recording->all_switches;
	int r = add_recorded_holes(&recording->manifest, HOLE_OTHER_CPU, KNOWLEDGE_SWITCHES, all);
	bool on_all = true;

	all->span = (struct time_span){0, TIME_NEVER};
	for (size_t i = 0; i < recording->manifest.cpu_count && on_all; i++) {
		const struct track *own = &recording->cpus[i].tracks[KNOWLEDGE_SWITCHES];

		on_all = own->span.from;
		if (!on_all || own->span.from > all->span.from)
			all->before = own->before;
		if (own->span.until < all->span.until)
			all->after = own->after;
		all->span = on_all ? span_overlap(all->span, own->span) : (struct time_span){0};
		for (size_t k = 0; k < own->hole_count && r >= 0; k++)
			r = track_add_hole(all, own->holes[k]);
	}
	track_join_holes(all);
	if (all->span.from && all->hole_count && all->holes->span.from <= all->span.from &&
	    all->holes->span.until > all->span.from) {
		all->span.from = all->holes->span.until < all->span.until ? all->holes->span.until : 0;
		all->before = all->holes->cause;
	}
	return r;
}

/* Only the switches tell a wait from a preemption, and when it ended. */
static int bound_waits(struct track *waits, const struct track *switches)
{
	int r = 0;

	if (!waits->span.from)
		return 0;
	if (!switches->span.from || switches->span.from > waits->span.from) {
		waits->span.from = switches->span.from;
		waits->before = switches->before;
	}
	if (switches->span.until < waits->span.until) {
		waits->span.until = switches->span.until;
		waits->after = switches->after;
	}
	if (waits->span.from > waits->span.until)
		waits->span.from = 0;
	/* Every CPU has all of them, so many become one. */
	for (size_t i = 0; i < MIN(switches->hole_count, (size_t)INHERITED_HOLES_MAX) && r >= 0; i++) {
		struct hole hole = switches->holes[i];

		if (i + 1 == INHERITED_HOLES_MAX)
			hole.span.until = switches->holes[switches->hole_count - 1].span.until;
		r = track_add_hole(waits, hole);
	}
	track_join_holes(waits);
	return r;
}

static unsigned kinds_asked(const struct manifest *manifest)
{
	unsigned kinds = KNOWLEDGE_BIT(KNOWLEDGE_NAMES);

	for (enum knowledge kind = 0; kind < KNOWLEDGE_NAMES; kind++)
		for (size_t i = 0; i < manifest->cpu_count; i++)
			kinds |= manifest->cpus[i].streams[stream_of_knowledge(kind)].present
					 ? KNOWLEDGE_BIT(kind)
					 : 0;
	if (!manifest->recorder.wait_frequency)
		kinds &= ~KNOWLEDGE_BIT(KNOWLEDGE_WAITS);
	for (size_t i = 0; i < manifest->hole_count; i++)
		if (!manifest->holes[i].from && manifest->holes[i].until == TIME_NEVER)
			kinds |= manifest->holes[i].kinds;
	return kinds;
}

int tracks_finish(struct recording *recording)
{
	const struct manifest *manifest = &recording->manifest;

	recording->asked = kinds_asked(manifest);
	for (enum knowledge kind = KNOWLEDGE_SAMPLES; kind < KNOWLEDGE_NAMES; kind++)
		date_undated(recording, kind);

	int r = join_switches(recording);

	for (size_t i = 0; i < manifest->cpu_count && r >= 0; i++)
		r = bound_waits(&recording->cpus[i].tracks[KNOWLEDGE_WAITS], &recording->all_switches);
	if (r >= 0)
		r = name_coverage_read(recording);
	return r < 0 ? r : add_recorded_holes(manifest, HOLE_ALL_CPUS, KNOWLEDGE_NAMES, &recording->names);
}
