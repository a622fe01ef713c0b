/*
 * Decodes chunks ahead on a pool of threads, and hands them out in order, joined.
 *
 * flow->lock covers the lists of jobs, and what workers choose the next one by: each stream's counts,
 * `active` and `lent_until`. It is dropped while a chunk is decoded, and no other lock is taken under it. A
 * job belongs to the thread that claimed it until it is done, and then to the reader. The rest of a stream is
 * the reader's alone.
 */
#include "lib/trace/flow.h"

#include <assert.h>
#include <pthread.h>

#include "common/base/parallel.h"
#include "lib/trace/flow-pack.h"
#include "lib/trace/outline.h"

/* For each thread: of all streams if they are few, and at most if they are many. */
enum { CHUNKS_AHEAD = 4, CHUNKS_AHEAD_MAX = 16 };
enum { BATCH_EVENTS = 256 };

struct job {
	struct flow_chunk chunk;
	struct flow_pack rest; /* of its events */
	struct job *next;
	bool done;
	int result;
};

struct stream {
	size_t chunk_count, claimed, delivered;
	size_t wanted_until;        /* no chunk from this one on is decoded ahead */
	size_t decoded;             /* how many chunks a decoder that cannot seek has behind it */
	struct job *first, *newest; /* claimed and not yet delivered */
	struct job *lent;           /* whose events the reader holds */
	uint64_t lent_until;        /* the time at which they end */
	struct flow_position place; /* before the lent chunk, and how many batches of it were handed out */
	uint32_t batches_to_skip;   /* after a seek */
	uint64_t bytes, bytes_reported;
	bool active, synced, ended;
	struct flow_state state;
	struct flow_totals totals;
	uint64_t due_until; /* KVM is to blame if the trace ends before this; else 0 */
	struct flow_event closing;
	bool closed; /* that has been handed out */
};

struct worker {
	struct flow *flow;
	pthread_t thread;
	unsigned number;
};

struct flow {
	struct recording *recording;
	struct flow_options options;
	struct decoder *decoder;
	struct stream *streams;
	size_t stream_count, active_count;
	size_t chunks_ahead;            /* claimed and not yet delivered */
	struct stream *latest, *steady; /* the last that was read; the same, if it was read twice in a row */
	struct job *spare;
	struct flow_chunk scratch[THREADS_MAX];
	uint64_t bytes, bytes_reported;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct worker workers[THREADS_MAX];
	unsigned worker_count; /* beside the reader, which is thread 0 */
	bool stopping;
};

const char *branch_kind_name(enum branch_kind kind)
{
	static const char *const names[] = {
		[BRANCH_NONE] = "none",     [BRANCH_CONDITIONAL] = "jcc",
		[BRANCH_JUMP] = "jmp",      [BRANCH_INDIRECT_JUMP] = "jmp*",
		[BRANCH_CALL] = "call",     [BRANCH_INDIRECT_CALL] = "call*",
		[BRANCH_RETURN] = "return", [BRANCH_SYSCALL] = "syscall",
		[BRANCH_SYSRET] = "sysret", [BRANCH_IRET] = "iret",
		[BRANCH_FAR] = "far",       [BRANCH_INTERRUPT] = "interrupt",
		[BRANCH_ABORT] = "abort",
	};

	assert((size_t)kind < ARRAY_SIZE(names));
	return names[kind];
}

struct flow_event *flow_chunk_add(struct flow_chunk *chunk, enum flow_kind kind, uint64_t time)
{
	if (ARRAY_RESERVE(chunk->events, chunk->capacity, chunk->count + 1) < 0)
		return NULL;
	chunk->events[chunk->count] = (struct flow_event){.kind = kind, .time = time};
	return &chunk->events[chunk->count++];
}

/* Only our own Intel PT decoder is, and only that marks what an outline must know. */
static bool is_parallel(const struct flow *flow)
{
	return flow->decoder && flow->decoder->ops->count_chunks;
}

static bool is_outlined(const struct flow *flow)
{
	return flow->options.detail == DETAIL_OUTLINE && is_parallel(flow);
}

/* A broken trace can make time run backwards. */
static void keep_time_in_order(struct flow_chunk *chunk)
{
	for (size_t i = 1; i < chunk->count; i++)
		if (unlikely(chunk->events[i].time < chunk->events[i - 1].time))
			chunk->events[i].time = chunk->events[i - 1].time;
}

static bool is_packed(const struct flow *flow)
{
	return (flow->options.in_turns || flow->options.detail != DETAIL_BRANCHES) &&
	       flow->stream_count > CPUS_FEW;
}

static int keep_events(const struct flow *flow, const struct flow_chunk *decoded, struct job *job)
{
	struct flow_chunk *chunk = &job->chunk, room = *chunk;
	size_t count = is_packed(flow) ? MIN(decoded->count, (size_t)BATCH_EVENTS) : decoded->count;
	int r = ARRAY_RESERVE(room.events, room.capacity, count + 1);

	*chunk = *decoded;
	chunk->events = room.events;
	chunk->capacity = room.capacity;
	chunk->count = count;
	if (r < 0 || !count)
		return r;
	memcpy(chunk->events, decoded->events, count * sizeof(*chunk->events));
	chunk->totals.window.until =
		MAX(chunk->totals.window.until, decoded->events[decoded->count - 1].time);
	return flow_pack_fill(&job->rest, decoded->events + count, decoded->count - count);
}

/* Brings a decoder that cannot seek to a chunk. `scratch` is room for the events before it. */
static int decode_up_to(struct flow *flow, size_t cpu_index, size_t index, struct flow_chunk *scratch)
{
	struct stream *stream = &flow->streams[cpu_index];
	int r = 0;

	for (size_t i = stream->decoded <= index ? stream->decoded : 0; i < index && r >= 0; i++) {
		*scratch = (struct flow_chunk){.events = scratch->events, .capacity = scratch->capacity};
		r = flow->decoder->ops->decode(flow->decoder, 0, cpu_index, i, scratch);
	}
	stream->decoded = r < 0 ? 0 : index + 1;
	return r;
}

/* In the thread's own room, if the events will shrink. */
static int decode_chunk(struct flow *flow, unsigned thread, size_t cpu_index, size_t index, struct job *job)
{
	struct flow_chunk *chunk =
		is_outlined(flow) || is_packed(flow) ? &flow->scratch[thread] : &job->chunk;
	int r = is_parallel(flow) ? 0 : decode_up_to(flow, cpu_index, index, chunk);

	*chunk = (struct flow_chunk){
		.events = chunk->events, .capacity = chunk->capacity, .outlined = is_outlined(flow)};
	if (r >= 0)
		r = flow->decoder->ops->decode(flow->decoder, thread, cpu_index, index, chunk);
	if (r < 0)
		return r;
	if (chunk->outlined && chunk->count)
		flow_chunk_outline(chunk, &flow->recording->cpus[cpu_index],
				   flow->recording->manifest.trigger.time);
	keep_time_in_order(chunk);
	return chunk == &job->chunk ? 0 : keep_events(flow, chunk, job);
}

/* Decodes the stream's next chunk. Called with the lock, which it drops meanwhile. */
static int run_job(struct flow *flow, struct stream *stream, unsigned thread)
{
	struct job *job = flow->spare ? flow->spare : calloc(1, sizeof(*job));
	size_t index = stream->claimed;

	if (!job)
		return -ENOMEM;
	flow->spare = job->next;
	*job = (struct job){.chunk = {.events = job->chunk.events, .capacity = job->chunk.capacity}};
	*(stream->first ? &stream->newest->next : &stream->first) = job;
	stream->newest = job;
	stream->claimed++;
	flow->chunks_ahead++;

	pthread_mutex_unlock(&flow->lock);
	job->result = decode_chunk(flow, thread, (size_t)(stream - flow->streams), index, job);
	pthread_mutex_lock(&flow->lock);
	job->done = true;
	pthread_cond_broadcast(&flow->changed);
	return 0;
}

static size_t chunks_ahead(const struct stream *stream)
{
	return stream->active && stream->claimed < stream->wanted_until ? stream->claimed - stream->delivered
									: SIZE_MAX;
}

/* Of the streams being read, the one that will run out first, if not enough is decoded ahead yet. */
static struct stream *neediest_stream(struct flow *flow)
{
	size_t threads = flow->worker_count + 1;
	size_t least = MAX(CHUNKS_AHEAD * threads / MAX(flow->active_count, 1), 1);
	struct stream *neediest = NULL;

	if (flow->chunks_ahead >= CHUNKS_AHEAD_MAX * threads)
		return flow->steady && chunks_ahead(flow->steady) < least ? flow->steady : NULL;
	for (struct stream *s = flow->streams; s < flow->streams + flow->stream_count; s++) {
		if (chunks_ahead(s) < least ||
		    (neediest && chunks_ahead(s) == least && s->lent_until < neediest->lent_until)) {
			least = chunks_ahead(s);
			neediest = s;
		}
	}
	return neediest;
}

static void work_or_wait(struct flow *flow, unsigned thread)
{
	struct stream *stream = neediest_stream(flow);

	if (!stream || run_job(flow, stream, thread) < 0)
		pthread_cond_wait(&flow->changed, &flow->lock);
}

static void *work(void *context)
{
	struct worker *worker = context;
	struct flow *flow = worker->flow;

	pthread_mutex_lock(&flow->lock);
	while (!flow->stopping)
		work_or_wait(flow, worker->number);
	pthread_mutex_unlock(&flow->lock);
	return NULL;
}

static void set_active(struct flow *flow, struct stream *stream, bool is_read)
{
	bool active = is_read && !stream->ended && stream->delivered < stream->wanted_until;

	flow->active_count += (size_t)active - (size_t)stream->active;
	stream->active = active;
	pthread_cond_broadcast(&flow->changed);
}

static void take_back(struct flow *flow, struct stream *stream)
{
	if (!stream->lent)
		return;
	flow_pack_done(&stream->lent->rest);
	stream->lent->next = flow->spare;
	flow->spare = TAKE_PTR(stream->lent);
}

/* Makes the stream's next chunk its lent one. Returns 1, 0 at the end, or a negative errno. */
static int next_chunk(struct flow *flow, struct stream *stream)
{
	int r = 0;

	pthread_mutex_lock(&flow->lock);
	take_back(flow, stream);
	flow->steady = stream == flow->latest ? stream : NULL;
	flow->latest = stream;
	set_active(flow, stream, true);
	if (!stream->ended && !stream->first)
		r = run_job(flow, stream, 0);
	if (!stream->ended && stream->first) {
		while (!stream->first->done)
			work_or_wait(flow, 0);
		stream->lent = stream->first;
		stream->first = stream->lent->next;
		stream->delivered++;
		stream->lent_until = MAX(stream->lent_until, stream->lent->chunk.totals.window.until);
		flow->chunks_ahead--;
		r = stream->lent->result < 0 ? stream->lent->result : 1;
		stream->ended = r < 0 || stream->lent->chunk.last;
		set_active(flow, stream, true);
	}
	pthread_mutex_unlock(&flow->lock);
	return r;
}

static bool is_known_already(const struct stream *stream, const struct flow_chunk *chunk,
			     const struct flow_event *event)
{
	const struct flow_state *state = &stream->state;

	switch (event->kind) {
	case FLOW_TASK:
		return chunk->first_switch_index <= state->switch_index;
	case FLOW_BEGIN:
		return state->flowing;
	default:
		return gap_is_same(&event->gap, &state->gap);
	}
}

static void add_totals(struct stream *stream, const struct flow_chunk *chunk)
{
	struct flow_totals *totals = &stream->totals;

	if (!stream->synced) {
		totals->first_sync = chunk->totals.first_sync;
		totals->window.from = chunk->totals.window.from;
	}
	totals->instructions += chunk->totals.instructions;
	totals->branches += chunk->totals.branches;
	totals->decoded_bytes += chunk->totals.decoded_bytes;
	totals->stopped |= chunk->totals.stopped;
	totals->window.until = MAX(totals->window.until, chunk->totals.window.until);
}

static void keep_time_after(uint64_t time, struct flow_event *events, size_t count)
{
	for (size_t i = 0; i < count && events[i].time < time; i++)
		events[i].time = time;
}

/* Drops what the chunk restates, and keeps time from running backwards between chunks. */
static struct flow_batch join(struct stream *stream, struct flow_chunk *chunk)
{
	size_t first = stream->synced || !chunk->synced ? chunk->opening : 0;

	for (size_t i = first; i-- > 0;)
		if (!is_known_already(stream, chunk, &chunk->events[i]))
			chunk->events[--first] = chunk->events[i];
	if (first < chunk->count)
		keep_time_after(stream->place.time, chunk->events + first, chunk->count - first);
	if (first < chunk->count)
		stream->totals.window.until = chunk->events[chunk->count - 1].time;

	add_totals(stream, chunk);
	if (chunk->synced || chunk->count)
		stream->state = chunk->end;
	stream->synced = (stream->synced || chunk->synced) && !chunk->skipped;
	return (struct flow_batch){chunk->count ? chunk->events + first : NULL, chunk->count - first};
}

static void report_progress(struct flow *flow, struct stream *stream)
{
	uint64_t passed = stream->totals.first_sync + stream->totals.decoded_bytes;

	passed = stream->ended ? stream->bytes : MIN(passed, stream->bytes);
	if (!flow->options.progress || passed <= stream->bytes_reported)
		return;
	flow->bytes_reported += passed - stream->bytes_reported;
	stream->bytes_reported = passed;
	flow->options.progress(flow->bytes_reported, flow->bytes);
}

static struct flow_position position_between_chunks(const struct stream *stream)
{
	const struct flow_state *state = &stream->state;

	return (struct flow_position){
		.chunk = (uint32_t)stream->delivered,
		.time = stream->totals.window.until,
		.gap_mapping = state->gap.mapping,
		.switch_index = (uint32_t)state->switch_index,
		.gap_cause = state->gap.cause,
		.gap_packets_go_on = state->gap.packets_go_on,
		.flowing = state->flowing,
		.synced = stream->synced,
		.ended = stream->ended && stream->delivered,
		.closed = stream->closed,
	};
}

static bool has_packed_events(const struct stream *stream)
{
	return stream->lent && stream->lent->rest.read < stream->lent->rest.size;
}

static int next_batch(struct flow *flow, struct stream *stream, struct flow_batch *batch)
{
	int r;

	if (has_packed_events(stream)) {
		struct flow_event *events = stream->lent->chunk.events;

		*batch = (struct flow_batch){events,
					     flow_pack_read(&stream->lent->rest, events, BATCH_EVENTS)};
		keep_time_after(stream->place.time, events, batch->count);
		return 1;
	}
	while (stream->place = position_between_chunks(stream), (r = next_chunk(flow, stream)) > 0) {
		struct flow_chunk *chunk = &stream->lent->chunk;

		if (chunk->last && !stream->synced && !chunk->synced && !chunk->count &&
		    chunk->totals.first_sync) {
			struct flow_event *event = flow_chunk_add(chunk, FLOW_GAP, 0);

			if (!event)
				return -ENOMEM;
			event->gap.cause = GAP_NO_SYNC;
		}

		struct flow_batch joined = join(stream, chunk);

		report_progress(flow, stream);
		if (joined.count) {
			*batch = joined;
			break;
		}
	}
	if (r == 0 && !stream->closed && stream->totals.window.until < stream->due_until &&
	    !stream->totals.stopped && stream->state.gap.cause != GAP_TRIMMED) {
		stream->closed = true;
		stream->closing = (struct flow_event){
			.kind = FLOW_GAP, .time = stream->totals.window.until, .gap.cause = GAP_KVM};
		*batch = (struct flow_batch){&stream->closing, 1};
		return 1;
	}
	return r;
}

int flow_next(struct flow *flow, size_t cpu_index, struct flow_batch *batch)
{
	assert(cpu_index < flow->stream_count);

	struct stream *stream = &flow->streams[cpu_index];

	for (;; stream->batches_to_skip--) {
		int r = next_batch(flow, stream, batch);

		stream->place.batches++;
		if (r <= 0 || !stream->batches_to_skip)
			return r;
	}
}

struct flow_position flow_tell(const struct flow *flow, size_t cpu_index)
{
	assert(cpu_index < flow->stream_count);

	const struct stream *stream = &flow->streams[cpu_index];

	return has_packed_events(stream) || stream->batches_to_skip ? stream->place
								    : position_between_chunks(stream);
}

/* Called with the lock. A chunk that another thread is still writing is waited for. */
static void drop_chunks(struct flow *flow, struct stream *stream)
{
	set_active(flow, stream, false);
	for (take_back(flow, stream); stream->first; take_back(flow, stream)) {
		while (!stream->first->done)
			pthread_cond_wait(&flow->changed, &flow->lock);
		stream->lent = stream->first;
		stream->first = stream->lent->next;
		flow->chunks_ahead--;
	}
}

void flow_seek(struct flow *flow, size_t cpu_index, const struct flow_position *from,
	       const struct flow_position *until)
{
	assert(cpu_index < flow->stream_count);

	struct stream *stream = &flow->streams[cpu_index];

	assert(from->chunk <= stream->chunk_count);
	pthread_mutex_lock(&flow->lock);
	drop_chunks(flow, stream);
	stream->place = *from;
	stream->claimed = stream->delivered = from->chunk;
	stream->batches_to_skip = from->batches;
	stream->wanted_until = stream->chunk_count;
	if (until)
		stream->wanted_until = MIN(stream->chunk_count, (size_t)until->chunk + (until->batches > 0));
	stream->lent_until = from->time;
	stream->totals = (struct flow_totals){.window = {from->time, from->time}};
	stream->state = (struct flow_state){
		.flowing = from->flowing,
		.gap = {.mapping = from->gap_mapping,
			.cause = from->gap_cause,
			.packets_go_on = from->gap_packets_go_on},
		.switch_index = from->switch_index,
	};
	stream->synced = from->synced;
	stream->ended = from->ended || !stream->chunk_count;
	stream->closed = from->closed;
	set_active(flow, stream, until);
	pthread_mutex_unlock(&flow->lock);
}

void flow_rewind(struct flow *flow)
{
	for (size_t i = 0; i < flow->stream_count; i++) {
		flow_seek(flow, i, &(struct flow_position){0}, NULL);
		flow->streams[i].bytes_reported = 0;
	}
	flow->bytes_reported = 0;
	/* No stream is being read, so no thread is decoding. */
	flow->options.detail = MIN(flow->options.detail, DETAIL_CALLS);
}

const struct flow_totals *flow_totals(const struct flow *flow, size_t cpu_index)
{
	assert(cpu_index < flow->stream_count);
	return &flow->streams[cpu_index].totals;
}

static void start_streams(struct flow *flow)
{
	const struct recording *recording = flow->recording;
	uint64_t trigger = recording->manifest.trigger.time;

	for (size_t i = 0; i < flow->stream_count; i++) {
		const struct cpu_info *info = recording->cpus[i].info;
		bool wanted = !flow->options.cpus || flow->options.cpus[i];
		struct stream *stream = &flow->streams[i];

		stream->due_until = wanted && info->kvm_until >= trigger ? trigger : 0;
		if (flow->decoder && recording->cpus[i].trace && wanted)
			stream->chunk_count = is_parallel(flow)
						      ? flow->decoder->ops->count_chunks(flow->decoder, i)
						      : SIZE_MAX;
		stream->wanted_until = stream->chunk_count;
		stream->ended = !stream->chunk_count;
		stream->bytes = stream->ended ? 0 : info->streams[STREAM_TRACE].size;
		flow->bytes += stream->bytes;
	}
}

int flow_open(struct recording *recording, const struct flow_options *options, struct flow **result,
	      struct error *error)
{
	CLEANUP(flow_freep) struct flow *flow = calloc(1, sizeof(*flow));

	if (flow)
		flow->streams = calloc(recording->manifest.cpu_count + 1, sizeof(*flow->streams));
	if (!flow || !flow->streams)
		return error_set(error, -ENOMEM, "cannot start decoding: %m");
	flow->recording = recording;
	flow->options = *options;
	flow->options.threads = choose_threads(options->threads);
	flow->stream_count = recording->manifest.cpu_count;
	flow->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	flow->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;

	int r = decoder_new(recording, &flow->options, &flow->decoder, error);

	if (r < 0)
		return r;
	start_streams(flow);

	/* With fewer threads than asked for, the result is the same. */
	pthread_mutex_lock(&flow->lock);
	for (; is_parallel(flow) && flow->worker_count + 1 < flow->options.threads; flow->worker_count++) {
		struct worker *worker = &flow->workers[flow->worker_count];

		*worker = (struct worker){.flow = flow, .number = flow->worker_count + 1};
		if (pthread_create(&worker->thread, NULL, work, worker) != 0)
			break;
	}
	pthread_mutex_unlock(&flow->lock);
	*result = TAKE_PTR(flow);
	return 0;
}

static void free_jobs(struct job *job)
{
	while (job) {
		struct job *next = job->next;

		free(job->chunk.events);
		flow_pack_done(&job->rest);
		free(job);
		job = next;
	}
}

void flow_free(struct flow *flow)
{
	if (!flow)
		return;
	if (flow->worker_count) {
		pthread_mutex_lock(&flow->lock);
		flow->stopping = true;
		pthread_cond_broadcast(&flow->changed);
		pthread_mutex_unlock(&flow->lock);
	}
	for (unsigned i = 0; i < flow->worker_count; i++)
		pthread_join(flow->workers[i].thread, NULL);
	for (size_t i = 0; i < flow->stream_count; i++) {
		take_back(flow, &flow->streams[i]);
		free_jobs(flow->streams[i].first);
	}
	free_jobs(flow->spare);
	for (size_t i = 0; i < THREADS_MAX; i++)
		free(flow->scratch[i].events);
	if (flow->decoder)
		flow->decoder->ops->free(flow->decoder);
	free(flow->streams);
	free(flow);
}
