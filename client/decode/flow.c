/* Decodes parts ahead on a pool of threads, and hands them out in order, joined. */
#include "client/decode/flow.h"

#include <pthread.h>

#include "client/decode/outline.h"
#include "common/parallel.h"

enum { PARTS_AHEAD_PER_THREAD = 4 };

struct job {
	struct flow_part part;
	struct job *next;
	bool done;
	int result;
};

struct stream {
	size_t part_count, claimed, delivered;
	struct job *first, *newest; /* claimed and not yet delivered */
	struct job *lent;           /* whose events the reader holds */
	uint64_t bytes, bytes_reported;
	bool active, synced, ended;
	struct flow_state state;
	struct flow_totals totals;
	uint64_t due_until; /* KVM is to blame if the trace ends before this; else 0 */
	struct flow_event closing;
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
	struct job *spare;
	struct flow_part drafts[THREADS_MAX];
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

	return names[kind];
}

struct flow_event *flow_part_add(struct flow_part *part, enum flow_kind kind, uint64_t time)
{
	if (ARRAY_RESERVE(part->events, part->capacity, part->count + 1) < 0)
		return NULL;
	part->events[part->count] = (struct flow_event){.kind = kind, .time = time};
	return &part->events[part->count++];
}

/* Only our own Intel PT decoder is, and only that marks what an outline must know. */
static bool is_parallel(const struct flow *flow)
{
	return flow->decoder && flow->decoder->ops->count_parts;
}

/* A broken trace can make time run backwards. */
static void keep_time_in_order(struct flow_part *part)
{
	for (size_t i = 1; i < part->count; i++)
		if (unlikely(part->events[i].time < part->events[i - 1].time))
			part->events[i].time = part->events[i - 1].time;
}

/* In the thread's own room, since an outline is small, and hundreds of CPUs may each hold one. */
static int decode_outline(struct flow *flow, unsigned thread, size_t cpu_index, size_t index,
			  struct flow_part *part)
{
	struct flow_part *draft = &flow->drafts[thread], room = *part;

	*draft = (struct flow_part){.events = draft->events, .capacity = draft->capacity};

	int r = flow->decoder->ops->decode(flow->decoder, thread, cpu_index, index, draft);

	if (r >= 0 && draft->count)
		flow_part_outline(draft, &flow->recording->cpus[cpu_index],
				  flow->recording->manifest.trigger.time);
	if (r >= 0)
		r = ARRAY_RESERVE(room.events, room.capacity, draft->count + 1);
	if (r >= 0 && draft->count)
		memcpy(room.events, draft->events, draft->count * sizeof(*room.events));
	*part = *draft;
	part->events = room.events;
	part->capacity = room.capacity;
	return r;
}

static int decode_part(struct flow *flow, unsigned thread, size_t cpu_index, size_t index,
		       struct flow_part *part)
{
	int r = flow->options.detail == DETAIL_OUTLINE && is_parallel(flow)
			? decode_outline(flow, thread, cpu_index, index, part)
			: flow->decoder->ops->decode(flow->decoder, thread, cpu_index, index, part);

	if (r >= 0)
		keep_time_in_order(part);
	return r;
}

/* Decodes the stream's next part. Called with the lock, which it drops meanwhile. */
static int run_job(struct flow *flow, struct stream *stream, unsigned thread)
{
	struct job *job = flow->spare ? flow->spare : calloc(1, sizeof(*job));
	size_t index = stream->claimed;

	if (!job)
		return -ENOMEM;
	flow->spare = job->next;
	*job = (struct job){.part = {.events = job->part.events, .capacity = job->part.capacity}};
	*(stream->first ? &stream->newest->next : &stream->first) = job;
	stream->newest = job;
	stream->claimed++;

	pthread_mutex_unlock(&flow->lock);
	job->result = decode_part(flow, thread, (size_t)(stream - flow->streams), index, &job->part);
	pthread_mutex_lock(&flow->lock);
	job->done = true;
	pthread_cond_broadcast(&flow->changed);
	return 0;
}

/* Of the streams being read, the one with the least decoded ahead, if that is not enough yet. */
static struct stream *neediest_stream(struct flow *flow)
{
	size_t least = MAX(
		(size_t)PARTS_AHEAD_PER_THREAD * (flow->worker_count + 1) / MAX(flow->active_count, 1), 1);
	struct stream *neediest = NULL;

	for (struct stream *s = flow->streams; s < flow->streams + flow->stream_count; s++) {
		if (s->active && s->claimed < s->part_count && s->claimed - s->delivered < least) {
			least = s->claimed - s->delivered;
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

static void set_active(struct flow *flow, struct stream *stream, bool active)
{
	flow->active_count += (size_t)active - (size_t)stream->active;
	stream->active = active;
	pthread_cond_broadcast(&flow->changed);
}

static void take_back(struct flow *flow, struct stream *stream)
{
	if (!stream->lent)
		return;
	stream->lent->next = flow->spare;
	flow->spare = TAKE_PTR(stream->lent);
}

/* Makes the stream's next part its lent one. Returns 1, 0 at the end, or a negative errno. */
static int next_part(struct flow *flow, struct stream *stream)
{
	int r = 0;

	pthread_mutex_lock(&flow->lock);
	take_back(flow, stream);
	set_active(flow, stream, !stream->ended);
	if (!stream->ended && !stream->first)
		r = run_job(flow, stream, 0);
	if (!stream->ended && stream->first) {
		while (!stream->first->done)
			work_or_wait(flow, 0);
		stream->lent = stream->first;
		stream->first = stream->lent->next;
		stream->delivered++;
		r = stream->lent->result < 0 ? stream->lent->result : 1;
		stream->ended = r < 0 || stream->lent->part.last;
		set_active(flow, stream, !stream->ended);
	}
	pthread_mutex_unlock(&flow->lock);
	return r;
}

static bool is_known_already(const struct stream *stream, const struct flow_part *part,
			     const struct flow_event *event)
{
	const struct flow_state *state = &stream->state;

	switch (event->kind) {
	case FLOW_TASK:
		return part->first_switch_index <= state->switch_index;
	case FLOW_BEGIN:
		return state->flowing;
	default:
		return event->gap.cause == state->gap.cause && event->gap.mapping == state->gap.mapping;
	}
}

static void add_totals(struct stream *stream, const struct flow_part *part)
{
	struct flow_totals *totals = &stream->totals;

	if (!stream->synced) {
		totals->first_sync = part->totals.first_sync;
		totals->window.from = part->totals.window.from;
	}
	totals->instructions += part->totals.instructions;
	totals->branches += part->totals.branches;
	totals->decoded_bytes += part->totals.decoded_bytes;
	totals->window.until = MAX(totals->window.until, part->totals.window.until);
}

/* Drops what the part restates, and keeps time from running backwards between parts. */
static struct flow_batch join(struct stream *stream, struct flow_part *part)
{
	size_t first = stream->synced || !part->synced ? part->opening : 0;
	uint64_t latest = stream->totals.window.until;

	for (size_t i = first; i-- > 0;)
		if (!is_known_already(stream, part, &part->events[i]))
			part->events[--first] = part->events[i];
	for (size_t i = first; i < part->count && part->events[i].time < latest; i++)
		part->events[i].time = latest;
	if (first < part->count)
		stream->totals.window.until = part->events[part->count - 1].time;

	add_totals(stream, part);
	if (part->synced || part->count)
		stream->state = part->end;
	stream->synced = stream->synced || part->synced;
	return (struct flow_batch){part->count ? part->events + first : NULL, part->count - first};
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

int flow_next(struct flow *flow, size_t cpu_index, struct flow_batch *batch)
{
	struct stream *stream = &flow->streams[cpu_index];
	int r;

	while ((r = next_part(flow, stream)) > 0) {
		struct flow_part *part = &stream->lent->part;

		if (part->last && !stream->synced && !part->synced && !part->count &&
		    part->totals.first_sync) {
			struct flow_event *event = flow_part_add(part, FLOW_GAP, 0);

			if (!event)
				return -ENOMEM;
			event->gap.cause = GAP_NO_SYNC;
		}

		struct flow_batch joined = join(stream, part);

		report_progress(flow, stream);
		if (joined.count) {
			*batch = joined;
			break;
		}
	}
	if (r == 0 && stream->totals.window.until < stream->due_until &&
	    stream->state.gap.cause != GAP_TRIMMED) {
		stream->due_until = 0;
		stream->closing = (struct flow_event){
			.kind = FLOW_GAP, .time = stream->totals.window.until, .gap.cause = GAP_KVM};
		*batch = (struct flow_batch){&stream->closing, 1};
		return 1;
	}
	return r;
}

const struct flow_totals *flow_totals(const struct flow *flow, size_t cpu_index)
{
	return &flow->streams[cpu_index].totals;
}

static int open_decoder(struct recording *recording, const struct flow_options *options,
			struct decoder **decoder, struct error *error)
{
	switch (recording->manifest.trace_format) {
	case TRACE_INTEL_PT:
		return options->decoder == DECODER_LIBIPT
			       ? libipt_decoder_new(recording, decoder, error)
			       : pt_decoder_new(recording, options, decoder, error);
	case TRACE_CORESIGHT:
		return coresight_decoder_new(recording, options, decoder, error);
	default:
		return 0;
	}
}

static void start_streams(struct flow *flow)
{
	const struct recording *recording = flow->recording;
	uint64_t trigger = recording->manifest.trigger.time;

	flow->bytes = flow->bytes_reported = 0;
	for (size_t i = 0; i < flow->stream_count; i++) {
		const struct cpu_info *info = recording->cpus[i].info;
		bool wanted = !flow->options.cpus || flow->options.cpus[i];
		struct stream *stream = &flow->streams[i];

		take_back(flow, stream);
		*stream = (struct stream){.due_until = wanted && info->kvm_until >= trigger ? trigger : 0};
		if (flow->decoder && recording->cpus[i].trace && wanted)
			stream->part_count = is_parallel(flow)
						     ? flow->decoder->ops->count_parts(flow->decoder, i)
						     : SIZE_MAX;
		stream->ended = !stream->part_count;
		stream->bytes = stream->ended ? 0 : info->streams[STREAM_TRACE].size;
		flow->bytes += stream->bytes;
	}
}

int flow_rewind(struct flow *flow, struct error *error)
{
	int r = 0;

	/* One that decodes in order has come to its end, and has no workers. */
	if (flow->decoder && !is_parallel(flow)) {
		struct decoder *spent = TAKE_PTR(flow->decoder);

		spent->ops->free(spent);
		r = open_decoder(flow->recording, &flow->options, &flow->decoder, error);
	}
	pthread_mutex_lock(&flow->lock);
	flow->options.detail = MIN(flow->options.detail, DETAIL_CALLS);
	start_streams(flow);
	pthread_mutex_unlock(&flow->lock);
	return r;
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

	int r = open_decoder(recording, &flow->options, &flow->decoder, error);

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

		free(job->part.events);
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
		free(flow->drafts[i].events);
	if (flow->decoder)
		flow->decoder->ops->free(flow->decoder);
	free(flow->streams);
	free(flow);
}
