/* Decodes parts ahead on a pool of threads, and hands them out in order, joined. */
#include "client/decode/flow.h"

#include <pthread.h>
#include <sched.h>

#include "client/decode/decoder.h"

enum { THREADS_MAX = 64, PARTS_AHEAD_PER_THREAD = 4 };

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
	struct decoder *decoder;
	struct stream *streams;
	size_t stream_count, active_count;
	struct job *spare;
	void (*progress)(uint64_t done, uint64_t total);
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
	job->result = flow->decoder->ops->decode(flow->decoder, thread, (size_t)(stream - flow->streams),
						 index, &job->part);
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

/* Drops what the part restates, and keeps time from running backwards, as a broken trace can make it. */
static struct flow_batch join(struct stream *stream, struct flow_part *part)
{
	size_t first = stream->synced || !part->synced ? part->opening : 0;
	uint64_t latest = stream->totals.window.until;

	for (size_t i = first; i-- > 0;)
		if (!is_known_already(stream, part, &part->events[i]))
			part->events[--first] = part->events[i];
	for (size_t i = first; i < part->count; i++) {
		if (unlikely(part->events[i].time < latest))
			part->events[i].time = latest;
		latest = part->events[i].time;
	}
	stream->totals.window.until = latest;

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
	if (!flow->progress || passed <= stream->bytes_reported)
		return;
	flow->bytes_reported += passed - stream->bytes_reported;
	stream->bytes_reported = passed;
	flow->progress(flow->bytes_reported, flow->bytes);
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

static unsigned choose_threads(unsigned wanted)
{
	cpu_set_t allowed;

	if (!wanted)
		wanted = sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? (unsigned)CPU_COUNT(&allowed)
									      : THREADS_MAX;
	return MIN(wanted, THREADS_MAX);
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

int flow_open(struct recording *recording, const struct flow_options *options, struct flow **result,
	      struct error *error)
{
	CLEANUP(flow_freep) struct flow *flow = calloc(1, sizeof(*flow));
	struct flow_options chosen = *options;

	if (flow)
		flow->streams = calloc(recording->manifest.cpu_count + 1, sizeof(*flow->streams));
	if (!flow || !flow->streams)
		return error_set(error, -ENOMEM, "cannot start decoding: %m");
	flow->stream_count = recording->manifest.cpu_count;
	flow->progress = options->progress;
	flow->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	flow->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;

	chosen.threads = choose_threads(options->threads);

	int r = open_decoder(recording, &chosen, &flow->decoder, error);

	if (r < 0)
		return r;

	bool parallel = flow->decoder && flow->decoder->ops->count_parts;

	for (size_t i = 0; i < flow->stream_count; i++) {
		struct stream *stream = &flow->streams[i];

		if (flow->decoder && recording->cpus[i].trace && (!options->cpus || options->cpus[i]))
			stream->part_count =
				parallel ? flow->decoder->ops->count_parts(flow->decoder, i) : SIZE_MAX;
		if ((!options->cpus || options->cpus[i]) &&
		    recording->cpus[i].info->kvm_until >= recording->manifest.trigger.time)
			stream->due_until =
				MIN(recording->manifest.trigger.time, recording->cpus[i].info->kvm_until);
		stream->ended = !stream->part_count;
		stream->bytes = stream->ended ? 0 : recording->cpus[i].info->streams[STREAM_TRACE].size;
		flow->bytes += stream->bytes;
	}

	/* With fewer threads than asked for, the result is the same. */
	pthread_mutex_lock(&flow->lock);
	for (; parallel && flow->worker_count + 1 < chosen.threads; flow->worker_count++) {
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
	if (flow->decoder)
		flow->decoder->ops->free(flow->decoder);
	free(flow->streams);
	free(flow);
}
