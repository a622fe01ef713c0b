#include "lib/model/coverage.h"

#include <assert.h>

bool coverage_is_asked(const struct recording *recording, enum knowledge kind)
{
	return recording->asked & KNOWLEDGE_BIT(kind);
}

static struct time_span within(struct time_span span, struct time_span bounds)
{
	struct time_span part = span_overlap(span, bounds);

	return span.from && part.from <= part.until ? part : (struct time_span){0};
}

struct time_span coverage_of_cpu(const struct recording *recording, size_t cpu_index, enum knowledge kind,
				 struct time_span bounds)
{
	assert(cpu_index < recording->manifest.cpu_count && kind != KNOWLEDGE_TRACE);
	return within(kind == KNOWLEDGE_NAMES ? recording->names.span
					      : recording->cpus[cpu_index].tracks[kind].span,
		      bounds);
}

struct time_span coverage_of_trace(const struct recording *recording, size_t cpu_index,
				   struct time_span decoded, struct time_span bounds)
{
	const struct cpu_info *info = recording->cpus[cpu_index].info;
	const struct stream_info *trace = &info->streams[STREAM_TRACE];
	uint64_t opened = trace->from ?: info->started_at;
	struct time_span span = decoded;

	if (!trace->present || recording->damage_count)
		return within(span, bounds);

	/* A CPU that ran nothing in scope wrote nothing, and is covered all the same. */
	bool silent = !span.from && !trace->size;

	if (!trace->wrapped && opened && (silent || opened < span.from))
		span.from = opened;
	if (span.from && !info->unfrozen)
		span.until = MAX(span.until, info->frozen_at);
	return within(span, bounds);
}

struct time_span coverage_of_shares(const struct query *query)
{
	const struct recording *recording = query->recording;
	struct time_span any = {0};
	uint64_t since = 0;

	for (size_t i = 0; i < recording->manifest.cpu_count; i++) {
		const struct track *track = &recording->cpus[i].tracks[KNOWLEDGE_SAMPLES];

		if (!query_has_cpu_index(query, i))
			continue;
		span_widen(&any, track->span);
		if (track->before == HOLE_LAPPED || track->before == HOLE_SIZE)
			since = MAX(since, track->span.from);
	}
	if (!query_chooses_time(query) && !query_chooses_tasks(query))
		any.from = MAX(any.from, since);
	return within(any, query_span(query));
}

struct survey {
	const struct query *query;
	struct time_span bounds;
	const struct time_span *decoded;
	struct coverage *coverage;
	/* What the rings that have lost nothing reach, so that all others could have. */
	struct time_span expected;
	int result;
};

/* It borrows the holes. */
static struct track track_of(const struct survey *survey, size_t index, enum knowledge kind)
{
	const struct recording *recording = survey->query->recording;
	struct track track = recording->cpus[index].tracks[kind];

	if (kind == KNOWLEDGE_TRACE)
		track.span = coverage_of_trace(recording, index, survey->decoded[index], ALL_TIME);
	return track;
}

static void measure(struct survey *survey, enum knowledge kind)
{
	struct extent *extent = &survey->coverage->of[kind];
	struct time_span common = ALL_TIME, unharmed = ALL_TIME, any = {0};
	bool on_all = true;

	for (size_t i = 0; i < survey->query->recording->manifest.cpu_count; i++) {
		if (!query_has_cpu_index(survey->query, i))
			continue;

		const struct track track = track_of(survey, i, kind);

		on_all = on_all && track.span.from;
		if (!track.span.from)
			continue;
		span_widen(&any, track.span);
		common = span_overlap(common, track.span);
		if (!hole_is_loss(track.before))
			unharmed.from = MAX(unharmed.from, track.span.from);
		if (!hole_is_loss(track.after))
			unharmed.until = MIN(unharmed.until, track.span.until);
	}
	unharmed.until = MIN(unharmed.until, any.until);
	extent->any = within(any, survey->bounds);
	extent->common = on_all ? within(common, survey->bounds) : (struct time_span){0};
	extent->stated =
		within((struct time_span){unharmed.from ?: common.from, unharmed.until}, survey->bounds);
	span_widen(&survey->expected, within(unharmed, survey->bounds));
}

static void add_hole(struct survey *survey, enum knowledge kind, int cpu, struct hole hole,
		     struct time_span relevant)
{
	struct coverage *coverage = survey->coverage;

	hole.span = span_overlap(hole.span, relevant);
	if (!relevant.from || !span_length(hole.span))
		return;
	if (ARRAY_RESERVE(coverage->holes, coverage->hole_capacity, coverage->hole_count + 1) < 0)
		survey->result = -ENOMEM;
	else
		coverage->holes[coverage->hole_count++] = (struct found_hole){hole, kind, cpu};
}

/* Where nothing else says how far a kind should reach, it should at least reach the trigger. */
static struct time_span wanted_span(const struct survey *survey, enum knowledge kind)
{
	uint64_t trigger = survey->query->recording->manifest.trigger.time;
	struct time_span wanted = survey->expected;

	span_widen(&wanted, survey->coverage->of[kind].stated);
	if (!wanted.from || wanted.from >= trigger)
		span_widen(&wanted,
			   within((struct time_span){MAX(trigger, 2) - 1, MAX(trigger, 2)}, survey->bounds));
	return wanted;
}

static void find_holes(struct survey *survey, enum knowledge kind, int cpu, const struct track *track)
{
	const struct time_span stated = survey->coverage->of[kind].stated, wanted = wanted_span(survey, kind);
	uint64_t end = MIN(survey->query->recording->manifest.trigger.time, survey->bounds.until);

	if (!track->span.from) {
		add_hole(survey, kind, cpu, (struct hole){ALL_TIME, track->before, 0}, wanted);
		return;
	}
	/* A ring that holds only what came after the time in question has lost it all. */
	if (hole_is_loss(track->before) || (track->span.from > end && survey->bounds.from < end))
		add_hole(survey, kind, cpu, (struct hole){{0, track->span.from}, track->before, 0}, wanted);
	if (hole_is_loss(track->after) || track->span.until < survey->bounds.from)
		add_hole(survey, kind, cpu, (struct hole){{track->span.until, end}, track->after, 0},
			 (struct time_span){wanted.from, end});
	for (size_t i = 0; i < track->hole_count; i++)
		add_hole(survey, kind, cpu, track->holes[i], stated);
}

static void find_holes_of_kind(struct survey *survey, enum knowledge kind)
{
	const struct recording *recording = survey->query->recording;

	for (size_t i = 0; i < recording->manifest.cpu_count; i++) {
		if (!query_has_cpu_index(survey->query, i))
			continue;

		const struct track track = track_of(survey, i, kind);

		/* A trace without times is there all the same, or its gaps say why not. */
		if (kind != KNOWLEDGE_TRACE || track.span.from ||
		    !recording->cpus[i].info->streams[STREAM_TRACE].size)
			find_holes(survey, kind, recording->cpus[i].info->cpu, &track);
	}
	for (size_t i = 0; !survey->query->cpus && i < recording->manifest.hole_count; i++) {
		const struct recorded_hole *hole = &recording->manifest.holes[i];

		if (hole->cpu == HOLE_OTHER_CPU && hole->kinds & KNOWLEDGE_BIT(kind))
			add_hole(survey, kind, hole->cpu,
				 (struct hole){{hole->from, hole->until}, hole->cause, 0},
				 survey->coverage->of[kind].stated);
	}
}

/* Names are needed for as long as anything is stated. */
static void survey_names(struct survey *survey)
{
	const struct track *names = &survey->query->recording->names;
	struct extent *extent = &survey->coverage->of[KNOWLEDGE_NAMES];

	extent->asked = true;
	for (enum knowledge kind = 0; kind < KNOWLEDGE_NAMES; kind++)
		span_widen(&extent->stated, survey->coverage->of[kind].stated);
	extent->any = extent->common =
		extent->stated.from ? within(names->span, extent->stated) : extent->stated;
	add_hole(survey, KNOWLEDGE_NAMES, HOLE_ALL_CPUS,
		 (struct hole){{0, names->span.from ?: TIME_NEVER}, names->before, 0}, extent->stated);
	for (size_t i = 0; i < names->hole_count; i++)
		add_hole(survey, KNOWLEDGE_NAMES, HOLE_ALL_CPUS, names->holes[i], extent->stated);
}

static int compare_holes(const void *left, const void *right)
{
	const struct found_hole *a = left, *b = right;

	return COMPARE(a->kind, b->kind) ?: COMPARE(a->hole.cause, b->hole.cause) ?: COMPARE(a->hole.span.from, b->hole.span.from) ?: COMPARE(a->cpu, b->cpu) ?: COMPARE(a->hole.pid, b->hole.pid);
}

int coverage_take(const struct query *query, struct time_span bounds, const struct time_span *decoded,
		  struct coverage *coverage)
{
	struct survey survey = {.query = query, .bounds = bounds, .decoded = decoded, .coverage = coverage};

	coverage_done(coverage);
	for (enum knowledge kind = decoded ? KNOWLEDGE_TRACE : KNOWLEDGE_SAMPLES; kind < KNOWLEDGE_NAMES;
	     kind++) {
		coverage->of[kind].asked = coverage_is_asked(query->recording, kind);
		if (coverage->of[kind].asked)
			measure(&survey, kind);
	}
	for (enum knowledge kind = 0; kind < KNOWLEDGE_NAMES; kind++)
		if (coverage->of[kind].asked)
			find_holes_of_kind(&survey, kind);
	survey_names(&survey);
	sort_if_needed(coverage->holes, coverage->hole_count, sizeof(*coverage->holes), compare_holes);
	return survey.result;
}

void coverage_done(struct coverage *coverage)
{
	free(coverage->holes);
	*coverage = (struct coverage){0};
}
