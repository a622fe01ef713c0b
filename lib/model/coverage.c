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

void coverage_note_decoded(struct recording *recording, size_t cpu_index, struct time_span decoded,
			   bool stopped)
{
	const struct cpu_info *info = recording->cpus[cpu_index].info;
	const struct stream_info *trace = &info->streams[STREAM_TRACE];
	struct track *track = &recording->cpus[cpu_index].tracks[KNOWLEDGE_TRACE];
	uint64_t opened = trace->from ?: info->started_at;

	track->span = decoded;
	track->first_record = decoded.from;
	if (!trace->present || recording->damage_count)
		return;

	/* A CPU that ran nothing in scope wrote nothing, and is covered all the same. */
	bool silent = !decoded.from && !trace->size;

	/* The recorder cannot tell whether a ring that did not stop has been lapped. */
	if (!trace->wrapped && !info->unfrozen && opened && (silent || opened < decoded.from))
		track->span.from = opened;
	/* What the event's own CPU did between the stop and the trigger's time was to report the event. */
	if (stopped && info->cpu != manifest_event_cpu(&recording->manifest))
		track->after = HOLE_STOPPED;
	if (track->span.from && !info->unfrozen && !stopped)
		track->span.until = MAX(decoded.until, info->frozen_at);
}

struct time_span coverage_of_cpu(const struct recording *recording, size_t cpu_index, enum knowledge kind,
				 struct time_span bounds)
{
	assert(cpu_index < recording->manifest.cpu_count && kind < KNOWLEDGE_NAMES);
	return within(recording->cpus[cpu_index].tracks[kind].span, bounds);
}

struct time_span coverage_of_all(const struct recording *recording)
{
	struct time_span all = {TIME_NEVER, recording->manifest.trigger.time};

	for (size_t i = 0; i < recording->manifest.cpu_count; i++) {
		const struct recording_cpu *cpu = &recording->cpus[i];

		if (cpu->info->streams[STREAM_TRACE].present)
			all = (struct time_span){MIN(all.from, cpu->info->started_at),
						 MAX(all.until, cpu->info->frozen_at)};
		for (enum knowledge kind = KNOWLEDGE_SAMPLES; kind < KNOWLEDGE_NAMES; kind++)
			if (cpu->tracks[kind].span.from)
				all = (struct time_span){MIN(all.from, cpu->tracks[kind].span.from),
							 MAX(all.until, cpu->tracks[kind].span.until)};
	}
	return all;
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
	struct coverage *coverage;
	/* What the rings that have lost nothing reach, so that all others could have. */
	struct time_span expected;
	uint64_t first_record; /* of any kind */
	unsigned shown;        /* the kinds of which a view shows all that any CPU holds */
};

/* Not where there was no such ring, nor for records without times. If a trace has no start, its gaps say so.
 */
static bool should_hold(const struct survey *survey, size_t index, enum knowledge kind,
			const struct track *track)
{
	const struct stream_info *info =
		&survey->query->recording->cpus[index].info->streams[stream_of_knowledge(kind)];

	if (track->span.from || hole_is_loss(track->before))
		return true;
	return info->present && (!info->size || kind == KNOWLEDGE_WAITS);
}

static void measure(struct survey *survey, enum knowledge kind)
{
	struct extent *extent = &survey->coverage->of[kind];
	struct time_span common = ALL_TIME, unharmed = ALL_TIME, any = {0};
	bool on_all = true;

	for (size_t i = 0; i < survey->query->recording->manifest.cpu_count; i++) {
		if (!query_has_cpu_index(survey->query, i))
			continue;

		const struct track *track = &survey->query->recording->cpus[i].tracks[kind];

		if (!should_hold(survey, i, kind, track)) {
			extent->undated |= survey->query->recording->cpus[i]
						   .info->streams[stream_of_knowledge(kind)]
						   .size > 0;
			continue;
		}
		on_all = on_all && track->span.from;
		if (!track->span.from)
			continue;
		span_widen(&any, track->span);
		survey->first_record = MIN(survey->first_record, track->first_record ?: TIME_NEVER);
		common = span_overlap(common, track->span);
		if (!hole_is_loss(track->before))
			unharmed.from = MAX(unharmed.from, track->span.from);
		if (!hole_is_loss(track->after))
			unharmed.until = MIN(unharmed.until, track->span.until);
	}
	extent->undated &= !any.from;
	unharmed.until = MIN(unharmed.until, any.until);
	extent->any = within(any, survey->bounds);
	extent->common = on_all ? within(common, survey->bounds) : (struct time_span){0};
	extent->stated =
		within((struct time_span){unharmed.from ?: common.from, unharmed.until}, survey->bounds);
	if (!extent->stated.from || survey->shown & KNOWLEDGE_BIT(kind))
		extent->stated = extent->any;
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
		((struct recording *)survey->query->recording)->shortage.ran_short = true;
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
		add_hole(survey, kind, cpu, (struct hole){ALL_TIME, .cause = track->before}, wanted);
		return;
	}
	/* A ring that holds only what came after the time in question has lost it all. */
	if (hole_is_loss(track->before) || (track->span.from > end && survey->bounds.from < end))
		add_hole(survey, kind, cpu, (struct hole){{0, track->span.from}, .cause = track->before},
			 wanted);
	if (hole_is_loss(track->after))
		add_hole(survey, kind, cpu, (struct hole){{track->span.until, end}, .cause = track->after},
			 (struct time_span){wanted.from, end});
	else if (track->span.until < survey->bounds.from)
		add_hole(survey, kind, cpu, (struct hole){{track->span.until, end}, .cause = track->after},
			 wanted);
	for (size_t i = 0; i < track->hole_count; i++)
		add_hole(survey, kind, cpu, track->holes[i], stated);
}

static void find_holes_of_kind(struct survey *survey, enum knowledge kind)
{
	const struct recording *recording = survey->query->recording;

	for (size_t i = 0; i < recording->manifest.cpu_count; i++) {
		if (!query_has_cpu_index(survey->query, i))
			continue;

		const struct track *track = &survey->query->recording->cpus[i].tracks[kind];

		if (should_hold(survey, i, kind, track))
			find_holes(survey, kind, recording->cpus[i].info->cpu, track);
	}
	for (size_t i = 0; !survey->query->cpus && i < recording->manifest.hole_count; i++) {
		const struct recorded_hole *hole = &recording->manifest.holes[i];

		if (hole->cpu == HOLE_OTHER_CPU && kind != KNOWLEDGE_WAITS &&
		    hole->kinds & KNOWLEDGE_BIT(kind))
			add_hole(survey, kind, hole->cpu,
				 (struct hole){{hole->from, hole->until}, .cause = hole->cause},
				 survey->coverage->of[kind].stated);
	}
}

static bool concerns_chosen_task(const struct query *query, const struct hole *hole)
{
	const struct task_id task = {hole->pid, hole->tid};
	struct task_name first, last;

	if (hole->tid <= 0 || !query_chooses_tasks(query))
		return true;
	task_name_at(query->recording, task, hole->span.from + 1, &first);
	task_name_at(query->recording, task, hole->span.until - 1, &last);
	return query_has_task(query, &first) || query_has_task(query, &last);
}

/* Names are needed for as long as anything is stated. A snapshot's journal begins with its oldest record. */
static void survey_names(struct survey *survey)
{
	const struct track *names = &survey->query->recording->names;
	struct extent *extent = &survey->coverage->of[KNOWLEDGE_NAMES];

	extent->asked = true;
	for (enum knowledge kind = 0; kind < KNOWLEDGE_NAMES; kind++)
		span_widen(&extent->stated, survey->coverage->of[kind].stated);
	extent->any = extent->common = extent->stated;
	add_hole(
		survey, KNOWLEDGE_NAMES, HOLE_ALL_CPUS,
		(struct hole){{survey->first_record, names->span.from ?: TIME_NEVER}, .cause = names->before},
		extent->stated);
	for (size_t i = 0; i < names->hole_count; i++)
		if (concerns_chosen_task(survey->query, &names->holes[i]))
			add_hole(survey, KNOWLEDGE_NAMES, HOLE_ALL_CPUS, names->holes[i], extent->stated);
}

static int compare_holes(const void *left, const void *right)
{
	const struct found_hole *a = left, *b = right;

	return COMPARE(a->kind, b->kind) ?: COMPARE(a->hole.cause, b->hole.cause) ?: COMPARE(a->hole.span.from, b->hole.span.from) ?: COMPARE(a->cpu, b->cpu) ?: COMPARE(a->hole.pid, b->hole.pid);
}

static void take(const struct query *query, struct time_span bounds, unsigned kinds, unsigned shown,
		 struct coverage *coverage)
{
	struct survey survey = {.query = query,
				.bounds = bounds,
				.coverage = coverage,
				.first_record = TIME_NEVER,
				.shown = shown};

	coverage_done(coverage);
	for (enum knowledge kind = 0; kind < KNOWLEDGE_NAMES; kind++) {
		coverage->of[kind].asked =
			kinds & KNOWLEDGE_BIT(kind) && coverage_is_asked(query->recording, kind);
		if (coverage->of[kind].asked)
			measure(&survey, kind);
	}
	for (enum knowledge kind = 0; kind < KNOWLEDGE_NAMES; kind++)
		if (coverage->of[kind].asked)
			find_holes_of_kind(&survey, kind);
	survey_names(&survey);
	sort_if_needed(coverage->holes, coverage->hole_count, sizeof(*coverage->holes), compare_holes);
}

void coverage_take(const struct query *query, struct time_span bounds, unsigned kinds,
		   struct coverage *coverage)
{
	take(query, bounds, kinds, kinds == KNOWLEDGE_ALL ? 0 : kinds, coverage);
}

void coverage_list_older_holes(const struct query *query, struct time_span bounds, unsigned shown,
			       struct coverage *coverage)
{
	const struct coverage stated = *coverage;

	take(query, bounds, KNOWLEDGE_ALL, shown, coverage);
	memcpy(coverage->of, stated.of, sizeof(stated.of));
}

struct time_span coverage_claim(const struct recording *recording, const struct coverage *coverage,
				size_t cpu_index, enum knowledge kind, struct time_span bounds)
{
	const struct track *track = &recording->cpus[cpu_index].tracks[kind];
	uint64_t listed_from = coverage->of[kind].stated.from;

	for (size_t i = 0; i < track->hole_count; i++)
		if (track->holes[i].span.from < listed_from)
			bounds.from = MAX(bounds.from, MIN(track->holes[i].span.until, listed_from));
	return coverage_of_cpu(recording, cpu_index, kind, bounds);
}

bool coverage_is_whole(const struct coverage *coverage)
{
	for (const struct extent *extent = coverage->of; extent < coverage->of + KNOWLEDGE_NAMES; extent++)
		if (extent->asked && !extent->common.from && !extent->undated)
			return false;
	return !coverage->hole_count;
}

void coverage_done(struct coverage *coverage)
{
	free(coverage->holes);
	*coverage = (struct coverage){0};
}
