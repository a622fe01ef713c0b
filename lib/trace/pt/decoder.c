/*
 * Our Intel PT decoder: cuts a trace into chunks and PSB segments, and finds the reading of each that fits.
 */
#include <assert.h>
#include <pthread.h>

#include "common/format/archive/archive.h"
#include "lib/trace/pt/format.h"
#include "lib/trace/pt/host-times.h"
#include "lib/trace/pt/packets.h"
#include "lib/trace/pt/unwrap.h"
#include "lib/trace/pt/walker.h"

/* Enough of the next segment to read its PSB+ and the packet after that. */
#define LOOKAHEAD (1 * KIB)

enum { WALKS_MAX = 128, CHOICES_TRIED = 24 };

/* What the threads share of one CPU's trace. */
struct cpu_trace {
	struct blob *unwrapped; /* if the CPU did not stop: its trace, put in order */
	pthread_mutex_t lock;   /* over the two below; the trace's blob is loaded under it */
	bool has_guest_syncs;   /* they are read when a segment first needs one */
	struct guest_syncs guest_syncs;
};

struct thread_state {
	struct cpu_trace *cpu;
	struct walker walker;
	struct trace_events events;
};

struct pt_decoder {
	struct decoder decoder;
	struct recording *recording;
	size_t chunk_size;
	uint64_t from; /* as in the options */
	struct thread_state *threads;
	unsigned thread_count;
	struct cpu_trace *cpus;
};

/* The packets from one PSB to the next. */
struct segment {
	uint64_t psb, next;
	size_t size, readable; /* the second with some of the next segment, if that follows at once */
	enum gap_cause then;   /* why it does not */
};

/* A segment, and all that is needed to walk it again. */
struct trial {
	struct walker *walker;
	const struct trace_events *events;
	size_t size, walks;
	struct flow_chunk chunk;
	struct flow_state state;
	bool ended, task_in_doubt;
};

static int walk(struct trial *trial, const struct assumptions *assumptions)
{
	struct walker *w = trial->walker;

	trial->chunk.events = w->chunk->events;
	trial->chunk.capacity = w->chunk->capacity;
	*w->chunk = trial->chunk;
	w->state = trial->state;
	w->ended = trial->ended;
	w->task_in_doubt = trial->task_in_doubt;
	trial->walks++;
	return pt_walk_segment(w, trial->events, trial->size, assumptions);
}

/* Tries one more assumption at a time, and keeps the one that gets furthest past the mismatch. */
static int explain_mismatch(struct trial *trial, struct assumptions *assumptions)
{
	const struct verdict *verdict = &trial->walker->verdict;
	const struct assumptions base = *assumptions;
	const struct verdict mismatch = *verdict;
	size_t oldest = base.late_count ? base.late[base.late_count - 1] + 1 : 0, furthest = mismatch.event;

	assumptions->settled = mismatch.event + 1;
	oldest = MAX(oldest, saturating_sub(mismatch.choices, CHOICES_TRIED));
	for (size_t choice = mismatch.choices;
	     choice-- > oldest && base.late_count < LATE_CHOICES_MAX && furthest != SIZE_MAX;) {
		struct assumptions tried = base;

		tried.late[tried.late_count++] = choice;

		int r = walk(trial, &tried);

		if (r < 0)
			return r;
		if (verdict->event > furthest) {
			furthest = verdict->event;
			*assumptions = tried;
		}
	}

	if (furthest == mismatch.event && mismatch.suspect && base.distrusted_count < DISTRUSTED_MAX) {
		struct assumptions tried = base;

		tried.distrusted[tried.distrusted_count++] = mismatch.suspect;

		int r = walk(trial, &tried);

		if (r < 0)
			return r;
		if (verdict->event > furthest)
			*assumptions = tried;
	}
	return 0;
}

static int need_guest_syncs(struct thread_state *thread, struct blob *trace)
{
	struct cpu_trace *cpu = thread->cpu;
	int r = 0;

	pthread_mutex_lock(&cpu->lock);
	if (!cpu->has_guest_syncs)
		r = guest_syncs_read(thread->walker.recording, thread->walker.cpu, trace, &cpu->guest_syncs);
	cpu->has_guest_syncs = true;
	pthread_mutex_unlock(&cpu->lock);
	return r;
}

static int read_trace_events(struct thread_state *thread, struct blob *trace, const struct segment *segment)
{
	const struct manifest *manifest = &thread->walker.recording->manifest;
	struct pt_clock clock = {.manifest = manifest};
	struct cpu_trace *cpu = thread->cpu;
	int r = 0;

	if (pt_may_hide_guests(manifest)) {
		r = need_guest_syncs(thread, trace);
		clock.host_times = cpu->guest_syncs.host_times;
		thread->walker.unmarked_guests =
			clock.host_times.until || cpu->guest_syncs.vcpu_count ? &cpu->guest_syncs : NULL;
	}
	if (r >= 0)
		r = pt_read_trace_events(&clock, trace->data + segment->psb, segment->size, segment->readable,
					 &thread->events);
	if (r < 0 || !(thread->events.items->flags & EVENT_IN_GUEST) || !manifest->pt.tsc)
		return r;
	r = need_guest_syncs(thread, trace);

	const struct pt_clock *host = guest_syncs_find(&cpu->guest_syncs, segment->psb);

	if (r < 0 || !host)
		return r;
	clock = *host;
	return pt_read_trace_events(&clock, trace->data + segment->psb, segment->size, segment->readable,
				    &thread->events);
}

static int decode_segment(struct thread_state *thread, struct blob *trace, const struct segment *segment)
{
	struct walker *w = &thread->walker;
	struct trial trial = {w,         &thread->events, segment->size, 0,
			      *w->chunk, w->state,        w->ended,      w->task_in_doubt};
	struct assumptions assumptions = {0};
	int r = read_trace_events(thread, trace, segment);

	if (r >= 0)
		r = walk(&trial, &assumptions);
	while (r >= 0 && w->verdict.event != SIZE_MAX && (w->verdict.choices || w->verdict.suspect) &&
	       trial.walks < WALKS_MAX) {
		r = explain_mismatch(&trial, &assumptions);
		if (r >= 0)
			r = walk(&trial, &assumptions);
	}
	return r;
}

static int add_gap(struct walker *w, enum gap_cause cause)
{
	if (w->state.gap.cause != cause || w->state.gap.packets_go_on)
		walker_add(w, FLOW_GAP)->gap = (struct gap){.cause = cause};
	w->state.gap = (struct gap){.cause = cause};
	w->state.flowing = w->ended = false;
	return w->out_of_memory ? -ENOMEM : 0;
}

/* The stretch of a trace that a chunk has loaded: from `start`, as far as it needs and the file allows. */
struct window {
	struct blob *trace;
	uint64_t start, end;
	bool damaged; /* what follows is */
};

static bool widen(struct window *window, uint64_t size)
{
	uint64_t end = MIN(window->end + size, window->trace->size);

	if (window->damaged || end == window->end)
		return false;
	window->damaged = blob_load(window->trace, window->start, end - window->start) < 0;
	if (window->damaged)
		return false;
	if (window->end > window->start)
		blob_unload(window->trace, window->start, window->end - window->start);
	window->end = end;
	return true;
}

static void window_done(struct window *window)
{
	if (window->end > window->start)
		blob_unload(window->trace, window->start, window->end - window->start);
}

/*
 * The first PSB from `from` on, with LOOKAHEAD loaded after it. At `limit` or later if there is none before.
 */
static uint64_t find_psb(struct window *window, uint64_t from, uint64_t limit)
{
	for (;;) {
		uint64_t found = pt_find_psb(window->trace->data, window->end, from);

		if (found + LOOKAHEAD <= window->end || window->end >= limit + 2 * LOOKAHEAD ||
		    !widen(window, 8 * KIB))
			return found;
	}
}

static struct segment segment_at(struct window *window, const struct recording_cpu *cpu, uint64_t psb)
{
	uint64_t stop = recording_break_after(cpu, psb);
	uint64_t next = find_psb(window, psb + PSB_SIZE, psb + PT_SEGMENT_MAX);

	next = MIN(next, stop);
	if (next - psb > PT_SEGMENT_MAX)
		return (struct segment){psb, next, PT_SEGMENT_MAX, PT_SEGMENT_MAX, GAP_NO_SYNC};
	return (struct segment){psb, next, next - psb, MIN(MIN(window->end, stop), next + LOOKAHEAD) - psb,
				next == stop ? GAP_LOST_TRACE : GAP_NONE};
}

/*
 * Whether the chunk's packets show that leaving it out changes no event from this time on. All of them are
 * read: time never runs back in a flow, so one that is ahead would date the events of later chunks.
 */
static bool ends_before(struct thread_state *thread, struct window *window, uint64_t psb, uint64_t limit,
			uint64_t time)
{
	uint64_t reached = 0;

	for (struct segment segment; psb < MIN(limit, window->end); psb = segment.next) {
		segment = segment_at(window, thread->walker.cpu, psb);
		if (segment.size == segment.readable ||
		    read_trace_events(thread, window->trace, &segment) < 0)
			return false;

		const struct trace_event *closing = &thread->events.items[thread->events.count - 1];

		reached = closing->time;
		if (!reached || reached >= time || (closing->flags & (EVENT_UNSURE | EVENT_IN_GUEST)))
			return false;
	}
	return reached && walker_task_is_certain(&thread->walker, reached);
}

static int decode_segments(struct thread_state *thread, struct window *window, uint64_t limit, uint64_t from)
{
	struct walker *w = &thread->walker;
	uint64_t psb = find_psb(window, window->start, limit);
	int r = 0;

	w->chunk->totals.first_sync = psb < MIN(limit, window->end) ? psb : limit;
	w->chunk->skipped = from && ends_before(thread, window, psb, limit, from);
	if (w->chunk->skipped)
		return 0;
	for (struct segment segment; r >= 0 && psb < MIN(limit, window->end); psb = segment.next) {
		segment = segment_at(window, w->cpu, psb);
		r = decode_segment(thread, window->trace, &segment);
		if (r >= 0 && segment.then != GAP_NONE)
			r = add_gap(w, segment.then);
	}
	return r >= 0 && window->damaged && psb >= window->end ? add_gap(w, GAP_DAMAGED) : r;
}

static struct blob *trace_of(const struct pt_decoder *decoder, size_t cpu_index)
{
	struct blob *unwrapped = decoder->cpus[cpu_index].unwrapped;

	return unwrapped ? unwrapped : decoder->recording->cpus[cpu_index].trace;
}

static size_t count_chunks(struct decoder *base, size_t cpu_index)
{
	const struct pt_decoder *decoder = (struct pt_decoder *)base;

	return (trace_of(decoder, cpu_index)->size + decoder->chunk_size - 1) / decoder->chunk_size;
}

/*
 * Has the next frame of the file unpacked before it is needed, or all threads would wait for the one that
 * does it.
 */
static void read_ahead(struct blob *trace, uint64_t start, size_t chunk_size)
{
	uint64_t next = start + ARCHIVE_FRAME_SIZE / 4;

	if (next % ARCHIVE_FRAME_SIZE < chunk_size && blob_load(trace, next, 1) == 0)
		blob_unload(trace, next, 1);
}

static int decode(struct decoder *base, unsigned thread_number, size_t cpu_index, size_t chunk_index,
		  struct flow_chunk *chunk)
{
	struct pt_decoder *decoder = (struct pt_decoder *)base;
	struct thread_state *thread = &decoder->threads[thread_number];
	struct walker *w = &thread->walker;
	uint64_t start = chunk_index * decoder->chunk_size;
	CLEANUP(window_done) struct window window = {trace_of(decoder, cpu_index), start, start, false};
	/* Where hundreds of CPUs take turns, there is no room for two frames of each. */
	bool goes_on = w->cpu == &decoder->recording->cpus[cpu_index];

	assert(thread_number < decoder->thread_count && !chunk->count);
	thread->cpu = &decoder->cpus[cpu_index];
	w->chunk = chunk;
	w->cpu = &decoder->recording->cpus[cpu_index];
	w->state = (struct flow_state){0};
	w->ended = false;
	w->time = w->left_out_at = 0;
	chunk->last = chunk_index + 1 == count_chunks(base, cpu_index);

	widen(&window, decoder->chunk_size);
	if (goes_on || decoder->recording->manifest.cpu_count <= CPUS_FEW)
		read_ahead(window.trace, start, decoder->chunk_size);

	int r = decode_segments(thread, &window, MIN(start + decoder->chunk_size, window.trace->size),
				decoder->from);

	if (r >= 0 && chunk->last && w->cpu->info->unfrozen)
		r = add_gap(w, GAP_UNFROZEN);
	if (!chunk->synced)
		chunk->opening = MIN(chunk->count, 1);
	chunk->end = w->state;
	return r;
}

static void pt_decoder_free(struct decoder *base)
{
	struct pt_decoder *decoder = (struct pt_decoder *)base;

	for (unsigned i = 0; decoder->threads && i < decoder->thread_count; i++) {
		graph_done(&decoder->threads[i].walker.graph);
		free(decoder->threads[i].events.items);
	}
	for (size_t i = 0; decoder->cpus && i < decoder->recording->manifest.cpu_count; i++) {
		blob_free(decoder->cpus[i].unwrapped);
		guest_syncs_done(&decoder->cpus[i].guest_syncs);
	}
	free(decoder->cpus);
	free(decoder->threads);
	free(decoder);
}

/* A replay holds the events of one chunk for each CPU. */
static size_t choose_chunk_size(size_t cpu_count)
{
	return cpu_count <= CPUS_FEW ? 32 * KIB : cpu_count <= 4 * (size_t)CPUS_FEW ? 16 * KIB : 8 * KIB;
}

int pt_decoder_new(struct recording *recording, const struct flow_options *options, struct decoder **result,
		   struct error *error)
{
	static const struct decoder_ops ops = {count_chunks, decode, pt_decoder_free};
	size_t cpu_count = recording->manifest.cpu_count;
	struct pt_decoder *decoder = calloc(1, sizeof(*decoder));
	int r = 0;

	if (!decoder)
		return error_set(error, -ENOMEM, "cannot start decoding: %m");
	*decoder = (struct pt_decoder){
		.decoder.ops = &ops,
		.recording = recording,
		.chunk_size = choose_chunk_size(cpu_count),
		.from = options->from,
		.threads = calloc(options->threads, sizeof(struct thread_state)),
		.thread_count = options->threads,
		.cpus = calloc(cpu_count + 1, sizeof(struct cpu_trace)),
	};
	if (!decoder->threads || !decoder->cpus)
		r = -ENOMEM;

	for (unsigned i = 0; r >= 0 && i < options->threads; i++) {
		struct walker *w = &decoder->threads[i].walker;

		w->recording = w->graph.recording = recording;
		w->skip_ranges = options->skip_ranges;
		w->graph.knows_functions = options->detail != DETAIL_BRANCHES;
	}
	for (size_t i = 0; r >= 0 && i < cpu_count; i++) {
		pthread_mutex_init(&decoder->cpus[i].lock, NULL);
		if (recording->cpus[i].trace && recording->cpus[i].info->unfrozen)
			r = pt_unwrap(&recording->manifest, recording->cpus[i].trace,
				      &decoder->cpus[i].unwrapped);
	}
	if (r < 0) {
		pt_decoder_free(&decoder->decoder);
		return error_set(error, r, "cannot start decoding: %m");
	}
	*result = &decoder->decoder;
	return 0;
}
