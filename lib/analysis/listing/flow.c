#include "lib/analysis/listing/flow.h"

#include <assert.h>

#include "common/base/time-queue.h"
#include "lib/trace/format.h"

struct cursor {
	const struct flow_event *next, *end; /* in the CPU's batch */
	struct task_name task;
	bool task_passes;
	uint64_t reached;           /* the last address that is known to have been */
	uint8_t flags;              /* of the last range */
	uint64_t time, time_before; /* of the event before `next`, and the last other time before that */
	/* By time: from `next` on, the first event that sent a packet, and the first that is later than that.
	 */
	const struct flow_event *sender, *later;
};

struct flow_listing {
	struct reader *reader;
	const struct query *query;
	struct flow_listing_options options;
	struct flow *flow;
	bool *cpus;
	struct cursor *cursors;
	size_t cpu_index; /* that is being read */
	bool dates_late;
	struct call_flow *call; /* in place of `flow`, for a query of one call; it has the first cursor */
	size_t call_cpu;

	/* By time. */
	struct time_queue queue;
	size_t last_cpu;
	/* An event that may be older than these is unordered: for the last CPU listed, and for the others. */
	uint64_t floor_for_last, floor_for_others;
};

static void set_task(const struct flow_listing *listing, struct cursor *c, struct task_id task, uint64_t time)
{
	task_name_at(listing->reader->recording, task, time, &c->task);
	c->task_passes = query_has_task(listing->query, &c->task);
}

static void pass_event(struct cursor *c)
{
	const struct flow_event *event = c->next++;

	if (event->kind == FLOW_RANGE || event->kind == FLOW_BEGIN)
		c->reached = event->to ?: event->from;
	else if (event->kind == FLOW_GAP)
		c->reached = 0;
	if (event->kind == FLOW_RANGE)
		c->flags = event->flags;
	if (event->time != c->time)
		c->time_before = c->time;
	c->time = event->time;
}

/* A thread that has moved may be ahead of its CPU's clock, so the call's own start cuts nothing off. */
static bool is_listed_of_call(const struct flow_listing *listing, const struct flow_event *event)
{
	const struct query *query = listing->query;

	return (event->time >= query->from || query->from <= query->call->start) &&
	       event->time <= query->until && query_has_cpu_index(query, listing->call_cpu);
}

static bool is_listed(const struct flow_listing *listing, const struct cursor *c)
{
	const struct flow_event *event = c->next;

	if (listing->call ? !is_listed_of_call(listing, event) : event->time < listing->query->from)
		return false;
	if (event->kind != FLOW_GAP && !c->task_passes)
		return false;
	if (event->kind == FLOW_RANGE)
		return listing->options.all_ranges || flow_is_branch(event);
	return event->kind == FLOW_GAP ||
	       (!listing->options.all_ranges && (event->kind == FLOW_BEGIN || event->kind == FLOW_END));
}

static int read_batch(struct flow_listing *listing, struct cursor *c)
{
	struct flow_batch batch;

	if (reader_is_cancelled(listing->reader))
		return -ECANCELED;

	int r = listing->call ? call_flow_next(listing->call, &listing->call_cpu, &batch)
			      : flow_next(listing->flow, listing->cpu_index, &batch);

	if (r > 0) {
		c->next = c->sender = c->later = batch.events;
		c->end = batch.events + batch.count;
	}
	return r;
}

/* Brings a CPU to its next event that is listed. Returns 1, 0 if there is none, or a negative errno. */
static int find_listed(struct flow_listing *listing, size_t cpu_index)
{
	struct cursor *c = &listing->cursors[cpu_index];
	int r = 1;

	listing->cpu_index = cpu_index;
	for (; c->next != c->end || (r = read_batch(listing, c)) > 0; pass_event(c)) {
		const struct flow_event *event = c->next;

		if (event->time > listing->query->until && !listing->call) {
			const struct flow_position here = flow_tell(listing->flow, cpu_index);

			flow_seek(listing->flow, cpu_index, &here, &here);
			return 0;
		}
		if (event->kind == FLOW_TASK)
			set_task(listing, c, event->task, event->time);
		else if (event->time >= c->task.span.until)
			set_task(listing, c, c->task.task, event->time);
		if (is_listed(listing, c))
			break;
	}
	return r;
}

/* Direct jumps and calls send none, and have the time of the last one before them. */
static bool sent_packet(const struct flow_event *event)
{
	if (event->kind != FLOW_RANGE)
		return event->kind == FLOW_BEGIN || event->kind == FLOW_END;
	return event->branch != BRANCH_NONE && event->branch != BRANCH_JUMP && event->branch != BRANCH_CALL;
}

/* The next event was over by this time. Past the batch it is unknown, which only costs a mark. */
static uint64_t latest_time(const struct flow_listing *listing, struct cursor *c)
{
	for (c->sender = MAX(c->sender, c->next); c->sender < c->end && !sent_packet(c->sender);)
		c->sender++;
	for (c->later = MAX(c->later, c->sender); c->later < c->end && c->later->time == c->sender->time;)
		c->later++;
	return c->later < c->end && !listing->reader->recording->dated_late ? c->later->time : TIME_NEVER;
}

static uint64_t earliest_time(const struct flow_listing *listing, const struct cursor *c)
{
	if (listing->reader->recording->dated_late)
		return 0;
	if (listing->dates_late && c->time == c->next->time)
		return c->time_before;
	/* A range's instructions ran since the event before it. */
	return listing->dates_late || listing->options.all_ranges ? c->time : c->next->time;
}

/*
 * Whether the next event may have come after one of another CPU that is still to be listed, or before one
 * that was. An event that is marked itself has others marked only if they have its very time. Otherwise the
 * last one before a CPU sleeps would cast doubt on all that the other CPUs do meanwhile.
 */
static bool judge_order(struct flow_listing *listing, size_t cpu_index)
{
	struct cursor *c = &listing->cursors[cpu_index];
	uint64_t latest = latest_time(listing, c);

	if (cpu_index != listing->last_cpu)
		listing->floor_for_last = listing->floor_for_others;
	listing->last_cpu = cpu_index;

	bool unordered = time_queue_second(&listing->queue) < latest ||
			 earliest_time(listing, c) < listing->floor_for_last;

	listing->floor_for_others = MAX(listing->floor_for_others, unordered ? c->next->time + 1 : latest);
	return unordered;
}

/* The run that the CPU's next event belongs to. The piece has room for one more. */
static struct listing_run *run_for(const struct flow_listing *listing, size_t cpu_index, bool unordered,
				   struct listing_piece *piece)
{
	const struct task_name *task = &listing->cursors[cpu_index].task;
	struct listing_run *run = &piece->runs[saturating_sub(piece->run_count, 1)];
	int cpu =
		listing->reader->recording->manifest.cpus[listing->call ? listing->call_cpu : cpu_index].cpu;

	if (piece->run_count && run->cpu == cpu && run->unordered == unordered &&
	    run->task.task.pid == task->task.pid && run->task.task.tid == task->task.tid &&
	    run->task.comm == task->comm)
		return run;
	run = &piece->runs[piece->run_count++];
	*run = (struct listing_run){cpu, *task, unordered, 0};
	return run;
}

static void take_event(struct cursor *c, struct flow_event *copy)
{
	*copy = *c->next;
	if (copy->kind == FLOW_END) {
		copy->from = c->reached;
		copy->to = 0;
		copy->flags = c->flags;
	}
	pass_event(c);
}

/* Nearly every event is a branch of the task before. Returns how many of those it took. */
static size_t take_branches(const struct flow_listing *listing, struct cursor *c, struct flow_event *copies,
			    size_t room)
{
	const struct flow_event *events = c->next;
	uint64_t until = MIN(listing->query->until, c->task.span.until);
	size_t count = 0;

	room = c->task_passes ? MIN(room, (size_t)(c->end - events)) : 0;
	for (; count < room && flow_is_branch(&events[count]) && events[count].time < until; count++)
		copies[count] = events[count];
	if (count) {
		c->next += count - 1;
		pass_event(c);
	}
	return count;
}

static int fill_by_cpu(struct flow_listing *listing, struct listing_piece *piece)
{
	size_t cpu_count = listing->call ? 1 : listing->reader->recording->manifest.cpu_count;

	for (size_t count = 0;
	     count < PIECE_EVENTS && piece->run_count < PIECE_RUNS && listing->cpu_index < cpu_count;) {
		struct cursor *c = &listing->cursors[listing->cpu_index];
		int r = find_listed(listing, listing->cpu_index);

		if (r < 0)
			return r;
		if (r == 0) {
			listing->cpu_index++;
			continue;
		}

		struct listing_run *run = run_for(listing, listing->cpu_index, false, piece);

		take_event(c, &piece->events[count++]);

		size_t more = take_branches(listing, c, &piece->events[count], PIECE_EVENTS - count);

		run->count += 1 + more;
		count += more;
	}
	return 0;
}

static int fill_by_time(struct flow_listing *listing, struct listing_piece *piece)
{
	struct time_queue *queue = &listing->queue;

	for (size_t count = 0; count < PIECE_EVENTS && piece->run_count < PIECE_RUNS && queue->count;
	     count++) {
		size_t cpu_index = queue->items->row;
		struct cursor *c = &listing->cursors[cpu_index];

		run_for(listing, cpu_index, judge_order(listing, cpu_index), piece)->count++;
		take_event(c, &piece->events[count]);

		int r = find_listed(listing, cpu_index);

		if (r < 0)
			return r;
		if (r)
			time_queue_advance(queue, c->next->time);
		else
			time_queue_remove_first(queue);
	}
	return 0;
}

static int fail(const struct flow_listing *listing, int code, struct error *error)
{
	return error_set(error, code, "%s: cannot decode cpu%d: %m", listing->reader->path,
			 listing->reader->recording->manifest
				 .cpus[listing->call ? listing->call_cpu : listing->cpu_index]
				 .cpu);
}

int flow_listing_next(struct flow_listing *listing, struct listing_piece *piece, struct error *error)
{
	piece->run_count = 0;

	int r = listing->options.by_time ? fill_by_time(listing, piece) : fill_by_cpu(listing, piece);

	return r < 0 ? fail(listing, r, error) : piece->run_count > 0;
}

static int queue_cpus(struct flow_listing *listing, struct error *error)
{
	for (size_t i = 0; i < listing->reader->recording->manifest.cpu_count; i++) {
		int r = find_listed(listing, i);

		if (r > 0)
			r = time_queue_add(&listing->queue, i, listing->cursors[i].next->time);
		if (r < 0)
			return fail(listing, r, error);
	}
	return 0;
}

int flow_listing_open(struct reader *reader, const struct query *query, struct flow_listing_options options,
		      struct flow_listing **result, struct error *error)
{
	const struct manifest *manifest = &reader->recording->manifest;
	CLEANUP(flow_listing_freep) struct flow_listing *listing = malloc(sizeof(*listing));
	struct flow_options flow_options = reader_flow_options(reader);

	assert(query->recording == reader->recording && !(query->call && options.by_time));
	if (!listing)
		return -ENOMEM;
	*listing = (struct flow_listing){
		.reader = reader,
		.query = query,
		.options = options,
		.cpus = calloc(manifest->cpu_count + 1, sizeof(*listing->cpus)),
		.cursors = calloc(manifest->cpu_count + 1, sizeof(*listing->cursors)),
		.dates_late = trace_dates_late(manifest->trace_format),
	};
	if (!listing->cpus || !listing->cursors)
		return -ENOMEM;
	for (size_t i = 0; i < manifest->cpu_count; i++) {
		listing->cpus[i] = query_has_cpu_index(query, i);
		set_task(listing, &listing->cursors[i], (struct task_id){TASK_UNKNOWN, TASK_UNKNOWN}, 0);
	}
	flow_options.cpus = listing->cpus;
	flow_options.in_turns = options.by_time;
	flow_options.from = query->from;

	int r = query->call ? call_flow_open(reader->calls, query->call, &listing->call, error)
			    : flow_open(reader->recording, &flow_options, &listing->flow, error);

	if (r < 0)
		return error_wrap(error, r, "%s", reader->path);
	if (options.by_time && (r = queue_cpus(listing, error)) < 0)
		return r;
	*result = TAKE_PTR(listing);
	return 0;
}

void flow_listing_free(struct flow_listing *listing)
{
	if (!listing)
		return;
	flow_free(listing->flow);
	call_flow_free(listing->call);
	time_queue_done(&listing->queue);
	free(listing->cursors);
	free(listing->cpus);
	free(listing);
}
