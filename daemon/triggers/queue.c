#include "daemon/triggers/queue.h"

#include <assert.h>
#include <sys/eventfd.h>

#include "common/base/io.h"
#include "common/base/text.h"
#include "daemon/sys/background-job.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/machine.h"

/* A flood of requests then takes little memory, and mostly shares files. */
enum { FROZEN_REQUESTS_MAX = 2 };
/* Once a hold is wanted, triggers are frozen only until so many snapshots have finished. */
enum { REQUESTS_BEFORE_HOLD = 1, AUTOMATIC_BEFORE_HOLD = 8 };
/* So many snapshots' journals and images count as passing work, and not against MemoryMax. */
enum { CODE_SETS_FREE = 2 };

/* A job goes through all of them in turn. */
enum stage { WAITING, FREEZING, FROZEN, COLLECTING, COLLECTED, WRITING, DONE };

/* Why a job cannot be frozen now, the shortest wait first. */
enum obstacle { OBSTACLE_NONE, OBSTACLE_ROUND, OBSTACLE_HOLD, OBSTACLE_REQUESTS, OBSTACLE_MEMORY };

struct job {
	struct snapshot_job base; /* from FROZEN on, it belongs to the thread of its stage */
	enum stage stage;
	pid_t sender; /* until it is named */
	uint64_t queued_at;
	enum obstacle obstacle; /* the greatest that it has met */
	struct error lateness;
	bool spare;      /* the capture's own copies were another's */
	uint64_t memory; /* of the context's spare memory */
	struct snapshot *snapshot;
	struct job *next;
};

/*
 * Lock order, from a trigger to its freeze:
 *
 *   watch.lock
 *     trigger_queue.lock
 *       freezer.lock
 *
 * The last two are never held across a call to a CPU, the tracker or the disk. The locks of the store, of the
 * API's worker and of multiplexing.c take no other; the hook's takes only its background_job's.
 */
struct trigger_queue {
	const struct snapshot_context *context;
	struct queue_handlers handlers;
	struct freeze_listener listener;
	int wake_fd;
	struct event *wake;
	pthread_t threads[2];
	size_t thread_count;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct job *jobs;  /* in the order in which they came */
	struct job *blank; /* for the next trigger, whose freeze then waits for no page fault */
	bool held, hold_wanted, closing;
	size_t finished_before_hold;
	int stops_end;
	struct stop {
		uint64_t at, restart_for;
	} stops[CPUS_MAX]; /* that the freezer has yet to hear of */
};

/* The jobs that have copies of the rings, or are getting them. */
struct backlog {
	size_t jobs, requests;
	bool freezing, has_own_copies;
	uint64_t memory;
};

static struct freezer *freezer_of(const struct trigger_queue *queue)
{
	return queue->context->capture ? queue->context->capture->freezer : NULL;
}

static bool is_automatic(const struct job *job)
{
	return *job->base.trigger.name;
}

static struct job *first_between(const struct trigger_queue *queue, enum stage first, enum stage last)
{
	struct job *job = queue->jobs;

	while (job && (job->stage < first || job->stage > last))
		job = job->next;
	return job;
}

static struct job *first_at(const struct trigger_queue *queue, enum stage stage)
{
	return first_between(queue, stage, stage);
}

static struct job *first_automatic_waiting(const struct trigger_queue *queue)
{
	struct job *job = queue->jobs;

	while (job && (job->stage != WAITING || !is_automatic(job)))
		job = job->next;
	return job;
}

static struct backlog backlog_of(const struct trigger_queue *queue)
{
	struct backlog backlog = {0};

	for (const struct job *job = queue->jobs; job; job = job->next) {
		if (job->stage == WAITING || job->stage == DONE)
			continue;
		backlog.jobs++;
		backlog.requests += !is_automatic(job);
		backlog.freezing |= job->stage == FREEZING;
		backlog.has_own_copies |= !job->spare;
		backlog.memory += job->memory;
	}
	return backlog;
}

/* What one more job takes beside a backlog. */
static uint64_t cost_beside(const struct snapshot_context *context, size_t jobs, bool spare)
{
	return (spare ? capture_copy_size(context->capture) : 0) +
	       (jobs >= CODE_SETS_FREE ? context->journal_size : 0);
}

static enum obstacle obstacle_of(const struct trigger_queue *queue, const struct backlog *backlog,
				 const struct job *job)
{
	const struct snapshot_context *context = queue->context;
	bool automatic = is_automatic(job);

	if (queue->held || queue->closing ||
	    queue->finished_before_hold >= (automatic ? AUTOMATIC_BEFORE_HOLD : REQUESTS_BEFORE_HOLD))
		return OBSTACLE_HOLD;
	if (!backlog->jobs)
		return OBSTACLE_NONE;

	uint64_t needed = backlog->memory + cost_beside(context, backlog->jobs, backlog->has_own_copies);

	/* A request leaves room for an automatic trigger. */
	if (needed + (automatic ? 0 : cost_beside(context, backlog->jobs + 1, true)) > context->spare_memory)
		return OBSTACLE_MEMORY;
	if (!automatic && backlog->requests >= FROZEN_REQUESTS_MAX)
		return OBSTACLE_REQUESTS;
	return backlog->freezing ? OBSTACLE_ROUND : OBSTACLE_NONE;
}

static void note_lateness(struct job *job)
{
	static const char *const causes[] = {
		[OBSTACLE_ROUND] = "they were being copied for another snapshot",
		[OBSTACLE_HOLD] = "they were to be changed first",
		[OBSTACLE_REQUESTS] = "earlier requests were waiting to be written",
		[OBSTACLE_MEMORY] = "MemoryMax had no room for them beside the snapshots under way",
	};

	error_set(&job->lateness, -EBUSY, "the rings were frozen %s late: %s",
		  TEXT_DURATION((int64_t)(perf_clock_now() - job->queued_at)), causes[job->obstacle]);
}

/* Returns whether one is to be frozen now. */
static bool admit_next(struct trigger_queue *queue)
{
	struct job *next = first_automatic_waiting(queue) ?: first_at(queue, WAITING);
	struct backlog backlog = backlog_of(queue);
	bool admitted = next && !obstacle_of(queue, &backlog, next);

	if (admitted) {
		next->stage = FREEZING;
		next->spare = backlog.has_own_copies;
		next->memory = cost_beside(queue->context, backlog.jobs, next->spare);
		if (next->obstacle)
			note_lateness(next);
		backlog = backlog_of(queue);
	}
	for (struct job *job = queue->jobs; job; job = job->next) {
		enum obstacle obstacle =
			job->stage == WAITING ? obstacle_of(queue, &backlog, job) : OBSTACLE_NONE;

		job->obstacle = MAX(job->obstacle, obstacle);
	}
	return admitted;
}

/* A ring that stays stopped keeps the moment of a trigger that waits. */
static void pass_on_stops(struct trigger_queue *queue)
{
	if (queue->held || !queue->stops_end)
		return;

	bool restarts = !first_automatic_waiting(queue);

	for (int cpu = 0; cpu < queue->stops_end; cpu++) {
		struct stop *stop = &queue->stops[cpu];

		if (stop->at)
			freezer_note_stop(freezer_of(queue), cpu, stop->at, false);
		if (stop->restart_for && restarts)
			freezer_note_stop(freezer_of(queue), cpu, stop->restart_for, true);
		*stop = (struct stop){.restart_for = restarts ? 0 : stop->restart_for};
	}
	if (restarts)
		queue->stops_end = 0;
}

/* After any change: starts the next freeze if it is time for that, and gives up the lock. */
static void advance_and_unlock(struct trigger_queue *queue, enum freeze_help help)
{
	struct freezer *freezer = admit_next(queue) ? freezer_of(queue) : NULL;

	if (freezer)
		help = freezer_begin(freezer, first_at(queue, FREEZING)->spare, help);
	pass_on_stops(queue);
	pthread_mutex_unlock(&queue->lock);
	if (freezer)
		freezer_help(freezer, help);
}

static void name_sender(struct trigger *trigger, pid_t sender)
{
	size_t length = strlen(trigger->detail);
	char comm[64];

	if (read_line(comm, sizeof(comm), "/proc/%d/comm", sender) < 0)
		snprintf(trigger->detail + length, sizeof(trigger->detail) - length, " from pid %d", sender);
	else
		snprintf(trigger->detail + length, sizeof(trigger->detail) - length, " from %s/%d", comm,
			 sender);
}

/* Does what could wait for the freeze, but not for much longer. */
static void fill_in_jobs(struct trigger_queue *queue)
{
	for (struct job *job = queue->jobs; job; job = job->next) {
		struct trigger *trigger = &job->base.trigger;

		if (job->stage > FREEZING)
			continue;
		trigger->wall_time = trigger->wall_time ?: perf_clock_to_wall(trigger->time);
		if (job->sender)
			name_sender(trigger, job->sender);
		job->sender = 0;
	}
	if (!queue->blank && (queue->blank = malloc(sizeof(*queue->blank))))
		explicit_bzero(queue->blank, sizeof(*queue->blank));
}

static void on_paused(void *argument, int cpu, struct time_span span)
{
	const struct trigger_queue *queue = argument;

	tracker_note_pause(queue->context->tracker, cpu, span);
}

static void on_frozen(void *argument, const struct freeze_result *results)
{
	struct trigger_queue *queue = argument;
	struct snapshot *snapshot = snapshot_new(queue->context, results);

	pthread_mutex_lock(&queue->lock);
	fill_in_jobs(queue);

	struct job *job = first_at(queue, FREEZING);

	job->snapshot = snapshot;
	job->base.status = snapshot ? 0 : error_set(&job->base.error, -ENOMEM, "%m");
	job->stage = FROZEN;
	pthread_cond_broadcast(&queue->changed);
	advance_and_unlock(queue, HELP_NONE);
}

/* Waits for a job at this stage, and moves it on to the next. NULL once none will come any more. */
static struct job *take_job(struct trigger_queue *queue, enum stage stage)
{
	LOCKED(&queue->lock);
	struct job *job;

	while (!(job = first_at(queue, stage)) && (!queue->closing || first_between(queue, FREEZING, stage)))
		pthread_cond_wait(&queue->changed, &queue->lock);
	if (job)
		job->stage++;
	return job;
}

static void *run_collector(void *argument)
{
	struct trigger_queue *queue = argument;

	for (struct job *job; (job = take_job(queue, FROZEN));) {
		struct snapshot_job *base = &job->base;

		if (base->status >= 0)
			base->status = snapshot_collect(job->snapshot, &base->trigger, job->lateness.text,
							&base->error);

		LOCKED(&queue->lock);

		job->stage = COLLECTED;
		pthread_cond_broadcast(&queue->changed);
	}
	return NULL;
}

static void *run_writer(void *argument)
{
	struct trigger_queue *queue = argument;

	for (struct job *job; (job = take_job(queue, COLLECTED));) {
		struct snapshot_job *base = &job->base;

		if (base->status >= 0)
			base->status = snapshot_write(job->snapshot, &base->file, &base->error);
		if (base->status >= 0)
			queue->handlers.saved(queue->handlers.argument, base);
		snapshot_free(TAKE_PTR(job->snapshot));
		pthread_mutex_lock(&queue->lock);
		job->stage = DONE;
		queue->finished_before_hold += queue->hold_wanted;
		advance_and_unlock(queue, HELP_NONE);
		eventfd_write(queue->wake_fd, 1);
	}
	return NULL;
}

static struct job *remove_done(struct trigger_queue *queue)
{
	LOCKED(&queue->lock);
	struct job **link = &queue->jobs, *job;

	while ((job = *link) && job->stage != DONE)
		link = &job->next;
	if (job)
		*link = job->next;
	return job;
}

static void report_done(evutil_socket_t fd, short what UNUSED, void *argument)
{
	struct trigger_queue *queue = argument;
	eventfd_t count;

	eventfd_read(fd, &count);
	for (struct job *job; (job = remove_done(queue)); free(job))
		queue->handlers.finished(queue->handlers.argument, &job->base);
}

static int start_thread(struct trigger_queue *queue, const char *name, void *(*run)(void *))
{
	int r = -pthread_create(&queue->threads[queue->thread_count], NULL, run, queue);

	if (r == 0)
		pthread_setname_np(queue->threads[queue->thread_count++], name);
	return r;
}

int trigger_queue_new(struct event_base *base, const struct snapshot_context *context,
		      const struct queue_handlers *handlers, struct trigger_queue **queue)
{
	struct trigger_queue *new = calloc(1, sizeof(*new));
	int r;

	if (!new)
		return -ENOMEM;
	new->context = context;
	new->handlers = *handlers;
	new->listener = (struct freeze_listener){on_paused, on_frozen, new};
	new->held = true;
	init_urgent_mutex(&new->lock);
	pthread_cond_init(&new->changed, NULL);
	fill_in_jobs(new);
	new->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (new->wake_fd < 0)
		r = negative_errno();
	else if (!(new->wake = event_new(base, new->wake_fd, EV_READ | EV_PERSIST, report_done, new)) ||
		 event_add(new->wake, NULL) < 0)
		r = -ENOMEM;
	else
		r = start_thread(new, "lookback-gather", run_collector)
			    ?: start_thread(new, "lookback-write", run_writer);
	if (r < 0) {
		trigger_queue_free(new);
		return r;
	}
	*queue = new;
	return 0;
}

void trigger_queue_free(struct trigger_queue *queue)
{
	if (!queue)
		return;
	pthread_mutex_lock(&queue->lock);
	queue->closing = true;
	pthread_cond_broadcast(&queue->changed);
	pthread_mutex_unlock(&queue->lock);
	while (queue->thread_count)
		pthread_join(queue->threads[--queue->thread_count], NULL);
	if (freezer_of(queue))
		freezer_listen(freezer_of(queue), NULL);

	for (struct job *job; (job = queue->jobs); free(job))
		queue->jobs = job->next;
	free(queue->blank);
	if (queue->wake)
		event_free(queue->wake);
	closep(&queue->wake_fd);
	pthread_cond_destroy(&queue->changed);
	pthread_mutex_destroy(&queue->lock);
	free(queue);
}

/*
 * Returns the waiting job that the trigger can share, or NULL, and then how many are waiting. Different
 * incidents share one only behind a long queue, as when the disk hangs.
 */
static struct job *find_alike(const struct trigger_queue *queue, const struct trigger *trigger, size_t *count)
{
	for (struct job *job = queue->jobs; job; job = job->next) {
		const struct trigger *other = &job->base.trigger;

		if (job->stage != WAITING)
			continue;
		if (streq(other->kind, trigger->kind) && streq(other->reason, trigger->reason) &&
		    other->size == trigger->size &&
		    (other->incident == trigger->incident || *count >= QUEUE_INCIDENTS_MAX))
			return job;
		++*count;
	}
	return NULL;
}

static int enqueue(struct trigger_queue *queue, const struct trigger *trigger, uint64_t now, pid_t sender,
		   void *waiter)
{
	size_t count = 0;
	struct job *job = find_alike(queue, trigger, &count), **link = &queue->jobs;

	/* Triggers without a waiter are of a few fixed kinds and names, which bounds them. */
	if (waiter && (job ? job->base.waiter_count == QUEUE_WAITERS_MAX : count >= QUEUE_JOBS_MAX))
		return -EBUSY;
	if (!job) {
		job = TAKE_PTR(queue->blank) ?: calloc(1, sizeof(*job));
		if (!job)
			return -ENOMEM;
		job->base.trigger = *trigger;
		job->base.trigger.time = trigger->time ?: now;
		job->queued_at = now;
		job->sender = sender;
		while (*link)
			link = &(*link)->next;
		*link = job;
	}
	if (waiter)
		job->base.waiters[job->base.waiter_count++] = waiter;
	return 0;
}

static int submit(struct trigger_queue *queue, const struct trigger *trigger, pid_t sender, void *waiter,
		  enum freeze_help help)
{
	uint64_t now = perf_clock_now();

	pthread_mutex_lock(&queue->lock);

	int r = enqueue(queue, trigger, now, sender, waiter);

	advance_and_unlock(queue, help);

	LOCKED(&queue->lock);

	fill_in_jobs(queue);
	return r;
}

int trigger_queue_submit(struct trigger_queue *queue, const struct trigger *trigger, pid_t sender,
			 void *waiter)
{
	/* A waiter is a client of the event loop, which is to touch no CPU. */
	return submit(queue, trigger, sender, waiter, waiter ? HELP_NONE : HELP_OWN_CPU);
}

int trigger_queue_submit_and_freeze(struct trigger_queue *queue, const struct trigger *trigger, pid_t sender)
{
	return submit(queue, trigger, sender, NULL, HELP_ALL_CPUS);
}

static void note_stop(struct trigger_queue *queue, int cpu, uint64_t stopped_at, bool restart)
{
	assert(cpu >= 0 && cpu < CPUS_MAX);

	struct stop *stop = &queue->stops[cpu];
	LOCKED(&queue->lock);

	stop->at = MAX(stop->at, stopped_at);
	stop->restart_for = MAX(stop->restart_for, restart ? stopped_at : 0);
	queue->stops_end = MAX(queue->stops_end, cpu + 1);
	pass_on_stops(queue);
}

void trigger_queue_note_stop(struct trigger_queue *queue, int cpu, uint64_t stopped_at)
{
	note_stop(queue, cpu, stopped_at, false);
}

void trigger_queue_restart_trace(struct trigger_queue *queue, int cpu, uint64_t stopped_at)
{
	note_stop(queue, cpu, stopped_at, true);
}

bool trigger_queue_hold(struct trigger_queue *queue)
{
	LOCKED(&queue->lock);

	queue->hold_wanted = true;
	queue->held = !first_between(queue, FREEZING, WRITING);
	return queue->held;
}

void trigger_queue_release(struct trigger_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	queue->held = queue->hold_wanted = false;
	queue->finished_before_hold = 0;
	freezer_listen(freezer_of(queue), &queue->listener);
	advance_and_unlock(queue, HELP_NONE);
}

bool trigger_queue_is_empty(struct trigger_queue *queue)
{
	LOCKED(&queue->lock);

	return !queue->jobs;
}

void trigger_queue_describe(struct trigger_queue *queue, json_t *status)
{
	json_t *used = json_object_get(json_object_get(status, "memory"), "used");
	json_int_t counts[DONE + 1] = {0};
	LOCKED(&queue->lock);

	for (const struct job *job = queue->jobs; job; job = job->next)
		counts[job->stage]++;
	json_integer_set(used, json_integer_value(used) + (json_int_t)backlog_of(queue).memory);
	json_object_set_new(json_object_get(status, "snapshots"), "under_way",
			    json_pack("{sI sI sI}", "freeze", counts[WAITING] + counts[FREEZING], "collect",
				      counts[FROZEN] + counts[COLLECTING], "write",
				      counts[COLLECTED] + counts[WRITING] + counts[DONE]));
}
