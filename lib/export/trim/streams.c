/* Chooses a CPU's trace segments, samples and switches. */
#include "lib/export/trim/trim.h"
#include "lib/model/perf-records.h"
#include "lib/trace/pt/packets.h"
#include "lib/trace/pt/pieces.h"

/* Both ends are included. Empty while first > last. */
struct period {
	uint64_t first, last;
};

struct cpu_trim {
	struct reader *reader;
	const struct query *query;
	bool alone;
	const struct recording_cpu *cpu;
	struct cpu_info info;
	struct snapshot_streams streams;
	struct period kept;
	struct manifest *manifest;
};

static void widen(struct period *period, struct period by)
{
	*period = (struct period){MIN(period->first, by.first), MAX(period->last, by.last)};
}

/* Under any of the names that it had then. */
static bool wants_task(const struct query *query, struct task_id task, struct period period)
{
	struct task_name name;

	for (uint64_t time = period.first;; time = name.span.until) {
		task_name_at(query->recording, task, time, &name);
		if (query_has_task(query, &name))
			return true;
		if (name.span.until == TIME_NEVER || name.span.until > period.last)
			return false;
	}
}

static bool has_switch(const struct recording_cpu *cpu, struct period period)
{
	size_t next = recording_switch_at(cpu, period.first) + 1;

	return next < cpu->switch_count && cpu->switches[next].out_time <= period.last;
}

static bool wants_period(const struct cpu_trim *t, struct period period)
{
	const struct recording_cpu *cpu = t->cpu;

	if (t->alone && has_switch(cpu, period))
		return false;
	period = (struct period){MAX(period.first, t->query->from), MIN(period.last, t->query->until)};
	if (period.first > period.last)
		return false;
	for (size_t i = recording_switch_at(cpu, period.first);
	     i < cpu->switch_count && cpu->switches[i].out_time <= period.last; i++) {
		uint64_t left = i + 1 < cpu->switch_count ? cpu->switches[i + 1].in_time : TIME_NEVER;

		if (wants_task(t->query, cpu->switches[i].task,
			       (struct period){MAX(period.first, cpu->switches[i].out_time),
					       MIN(period.last, left)}))
			return true;
	}
	return false;
}

static struct period period_of(const struct cpu_trim *t, const struct pt_pieces *pieces, size_t index)
{
	const struct pt_piece *piece = &pieces->items[index];
	uint64_t end = index + 1 < pieces->count ? piece[1].time : t->cpu->info->frozen_at;

	if (pt_piece_is_empty(piece))
		end = piece->time;
	return (struct period){piece->time, end && end >= piece->time ? end : TIME_NEVER};
}

/* A decoder that starts here could not tell which of two tasks it is in. */
static bool is_inside_switch(const struct recording_cpu *cpu, uint64_t time)
{
	return has_switch(cpu, (struct period){time, time});
}

static void choose_pieces(const struct cpu_trim *t, const struct pt_pieces *pieces, bool *chosen)
{
	for (size_t i = pieces->count; i-- > 0;) {
		const struct pt_piece *piece = &pieces->items[i];
		bool leads_in =
			chosen[i + 1] && !piece->breaks_off && is_inside_switch(t->cpu, piece[1].time);

		chosen[i] =
			!pt_piece_is_empty(piece) && (leads_in || wants_period(t, period_of(t, pieces, i)));
	}
}

/* The PSB+ after a chosen segment stays, since it tells the decoder where that segment must end. */
static int cut_trace(struct cpu_trim *t, const struct pt_pieces *pieces)
{
	CLEANUP(freep) bool *chosen = calloc(pieces->count + 1, sizeof(*chosen));
	struct buffer *trace = &t->streams.of[STREAM_TRACE];
	int r = 0;

	if (!chosen)
		return -ENOMEM;
	choose_pieces(t, pieces, chosen);
	t->info.streams[STREAM_TRACE].wrapped |= pieces->count && !chosen[0];
	if (pieces->count ? !chosen[pieces->count - 1] : t->query->until < t->info.frozen_at)
		t->info.frozen_at = t->info.resumed_at = 0;
	if (t->query->from > t->info.started_at)
		t->info.started_at = 0;

	for (size_t i = 0; i < pieces->count && r >= 0; i++) {
		const struct pt_piece *piece = &pieces->items[i];

		if (!chosen[i] && !(i && chosen[i - 1] && !piece[-1].breaks_off))
			continue;
		r = buffer_append(trace, pieces->trace + piece->start,
				  (chosen[i] ? piece->end : piece->sync_end) - piece->start);
		if (r >= 0 && (!chosen[i] || piece->breaks_off))
			r = buffer_append(
				trace,
				pt_cut_marks[chosen[i] && piece->is_lost ? PT_CUT_LOST : PT_CUT_TRIMMED],
				PT_CUT_SIZE);
		if (chosen[i])
			widen(&t->kept, period_of(t, pieces, i));
	}
	return r;
}

/* Where no switch is known, only the trace itself can tell whose it is. */
static bool wants_fragment(const struct cpu_trim *t, const struct trace_fragment *fragment,
			   struct period period)
{
	if (t->alone)
		return wants_period(t, period);
	if (period.last < t->query->from || period.first > t->query->until)
		return false;
	return t->cpu->switches[recording_switch_at(t->cpu, period.first)].task.pid == TASK_UNKNOWN ||
	       wants_period(t, period) || wants_task(t->query, fragment->task, period);
}

/* Whole fragments, and without frames, as a sink of the CPU's own would have written them. */
static int cut_fragments(struct cpu_trim *t)
{
	struct record_writer writer = {.out = &t->streams.of[STREAM_EVENTS]};
	struct buffer *trace = &t->streams.of[STREAM_TRACE];
	bool after_loss = false;

	for (size_t i = 0; i < t->cpu->fragment_count; i++) {
		const struct trace_fragment *fragment = &t->cpu->fragments[i];
		struct period period = {fragment->from, fragment->until ?: TIME_NEVER};
		uint64_t size = fragment->end - fragment->start;

		after_loss |= fragment->after_loss;
		if (!wants_fragment(t, fragment, period)) {
			after_loss = true;
			continue;
		}
		if (buffer_append(trace, t->cpu->trace->data + fragment->start, size) < 0)
			return -ENOMEM;
		if (trace->size == size)
			t->info.started_at = fragment->from;
		record_begin(&writer, PERF_RECORD_AUX, 0);
		record_put_u64(&writer, trace->size);
		/* A record of more bytes than there are says that its first ones are lost. */
		record_put_u64(&writer, size + after_loss);
		record_put_u64(&writer, PERF_AUX_FLAG_OVERWRITE | PERF_AUX_FLAG_CORESIGHT_FORMAT_RAW);
		record_end(&writer,
			   &(struct record_origin){fragment->task, fragment->until, fragment->unit->cpu});
		widen(&t->kept, period);
		after_loss = false;
	}
	t->info.trace_head = trace->size;
	return writer.result;
}

static int cut_stacks(struct cpu_trim *t, enum stream_kind kind, const struct perf_sample *samples,
		      size_t count)
{
	struct record_writer writer = {.out = &t->streams.of[kind]};
	struct task_name name;

	for (const struct perf_sample *sample = samples; count-- > 0; sample++) {
		t->info.streams[kind].wrapped |= sample->origin.time < t->query->from;
		if (!query_has_sample(t->query, sample, &name))
			continue;
		record_sample(&writer, 0, t->info.cpu, sample);
		widen(&t->kept, (struct period){sample->origin.time, sample->origin.time});
	}
	return writer.result;
}

static int cut_samples(void *context, const struct recording_cpu *cpu)
{
	return cut_stacks(context, STREAM_SAMPLES, cpu->samples, cpu->sample_count);
}

static int cut_waits(void *context, const struct recording_cpu *cpu)
{
	return cut_stacks(context, STREAM_WAITS, cpu->waits, cpu->wait_count);
}

static struct task_id shown_task(const struct cpu_trim *t, const struct task_switch *change)
{
	if (t->alone &&
	    !wants_task(t->query, change->task, (struct period){change->in_time, change->in_time}))
		return (struct task_id){TASK_UNKNOWN, TASK_UNKNOWN};
	return change->task;
}

/* Writes records from which a reader builds the same switches for the period, and none outside it. */
static int cut_switches(struct cpu_trim *t, struct period period)
{
	const struct task_switch *switches = t->cpu->switches;
	struct record_writer writer = {.out = &t->streams.of[STREAM_SWITCHES]};
	struct record_writer events = {.out = &t->streams.of[STREAM_EVENTS]};
	size_t index = recording_switch_at(t->cpu, period.first);
	struct task_id task = {TASK_UNKNOWN, TASK_UNKNOWN};

	if (index == 0 && shown_task(t, switches).pid != TASK_UNKNOWN) {
		task = switches[0].task;
		record_trace_start(&events, &(struct record_origin){task, 0, t->info.cpu});
	}
	t->info.streams[STREAM_SWITCHES].wrapped = task.pid == TASK_UNKNOWN;

	for (index = MAX(index, 1); index < t->cpu->switch_count; index++) {
		struct task_switch change = switches[index];

		change.task = shown_task(t, &change);
		if (change.out_time > period.last)
			change.task = (struct task_id){TASK_UNKNOWN, TASK_UNKNOWN};
		record_switch(&writer, t->info.cpu, task, &change);
		task = change.task;
		if (change.out_time > period.last)
			break;
	}
	return MIN(writer.result, events.result);
}

/* If there is no room for all, the last one stands for the rest. */
static int keep_holes(struct cpu_trim *t, enum knowledge kind, struct period period)
{
	const struct track *track = &t->cpu->tracks[kind];
	size_t room =
		MAX(MANIFEST_HOLES_MAX / 2 / KNOWLEDGE_NAMES / t->query->recording->manifest.cpu_count, 1);
	struct manifest *manifest = t->manifest;
	int r = 0;

	for (size_t i = 0; i < track->hole_count && r >= 0; i++) {
		const struct time_span span = track->holes[i].span;

		if (span.until <= period.first || span.from > period.last)
			continue;
		if (room) {
			r = manifest_add_hole(
				manifest, (struct recorded_hole){span.from, span.until, t->info.cpu,
								 KNOWLEDGE_BIT(kind), track->holes[i].cause});
			room--;
		} else {
			struct recorded_hole *last = &manifest->holes[manifest->hole_count - 1];

			last->from = MIN(last->from, span.from);
			last->until = MAX(last->until, span.until);
		}
	}
	return r;
}

/* The records that are kept no longer tell what the ring held. */
static int keep_coverage(struct cpu_trim *t, enum knowledge kind, struct period period)
{
	const struct track *track = &t->cpu->tracks[kind];
	struct stream_info *info = &t->info.streams[stream_of_knowledge(kind)];
	struct time_span span = span_overlap(track->span, (struct time_span){period.first, period.last});
	bool holds_some = track->span.from && span.from <= span.until;

	info->before = track->span.from && period.first > track->span.from ? HOLE_TRIMMED : track->before;
	info->from = holds_some ? span.from : 0;
	info->until = holds_some ? span.until : 0;
	info->wrapped |= !holds_some && kind != KNOWLEDGE_SWITCHES;
	return keep_holes(t, kind, period);
}

static int keep_trace_coverage(struct cpu_trim *t, struct period period)
{
	struct stream_info *info = &t->info.streams[STREAM_TRACE];

	if (t->info.started_at != t->cpu->info->started_at ||
	    info->wrapped != t->cpu->info->streams[STREAM_TRACE].wrapped) {
		info->from = 0;
		info->before = HOLE_TRIMMED;
	}
	return keep_holes(t, KNOWLEDGE_TRACE, period);
}

static int cut_streams(struct cpu_trim *t)
{
	CLEANUP(pt_pieces_done) struct pt_pieces pieces = {0};
	struct recording *recording = t->reader->recording;
	size_t index = recording_cpu_index(recording, t->info.cpu);
	int r = pt_pieces_read(t->query->recording, t->cpu, &pieces);

	if (r >= 0)
		r = t->cpu->fragment_count ? cut_fragments(t) : cut_trace(t, &pieces);
	if (r >= 0)
		r = samples_visit(recording, t->reader->unwinder, index, STREAM_SAMPLES, cut_samples, t);
	if (r >= 0 && trim_keeps_waits(t->query))
		r = samples_visit(recording, t->reader->unwinder, index, STREAM_WAITS, cut_waits, t);
	if (r < 0)
		return r;

	/* Who ran in the chosen time says when the waits ended, and is worth having where nothing else is. */
	struct period period = {t->query->from, t->query->until};

	t->info.streams[STREAM_WAITS].present &= trim_keeps_waits(t->query);
	r = keep_coverage(t, KNOWLEDGE_SAMPLES, period);
	if (r >= 0 && t->info.streams[STREAM_WAITS].present)
		r = keep_coverage(t, KNOWLEDGE_WAITS, period);
	widen(&period, t->kept);
	if (r >= 0)
		r = keep_trace_coverage(t, period);
	if (r >= 0)
		r = keep_coverage(t, KNOWLEDGE_SWITCHES, period);
	return r < 0 ? r : cut_switches(t, period);
}

int trim_cpu(struct trim *trim, const struct recording_cpu *cpu)
{
	struct cpu_trim t = {.reader = trim->reader,
			     .query = trim->query,
			     .alone = trim->flags & TRIM_ALONE,
			     .cpu = cpu,
			     .manifest = &trim->parts->manifest,
			     .info = *cpu->info,
			     .kept = {TIME_NEVER, 0}};
	int r = cut_streams(&t);

	if (r >= 0)
		r = snapshot_add_cpu(trim->parts, &t.info, &t.streams);
	snapshot_streams_done(&t.streams);
	trim->first = MIN(trim->first, t.kept.first);
	trim->last = MAX(trim->last, t.kept.last);
	return r;
}
