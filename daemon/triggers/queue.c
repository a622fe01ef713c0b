#include "daemon/triggers/queue.h"

#include <assert.h>
#include <sys/eventfd.h>

#include "common/base/io.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/machine.h"

/*
 * Lock order, from a trigger to its freeze:
 *
 *   watch.lock
 *     trigger_queue.lock
 *       freezer.lock
 *
 * None of them is held while a snapshot is written. The locks of the
 * store, of the API's worker and of multiplexing.c take no other; the hook's takes only its background_job's.
 */
struct trigger_queue {
	const struct snapshot_context *context;
	struct queue_handlers handlers;
	int wake_fd;
	struct event *wake;
	pthread_t writer;
	bool writer_started;

	pthread_mutex_t lock;
	pthread_cond_t work;
	struct snapshot_job *waiting, *running, *done;
	const struct freeze_result *results; /* of the running one, once its round has finished */
	bool held, closing;
	struct freeze_listener listener;
	struct stop {
		uint64_t at, restart_for;
	} stops[CPUS_MAX]; /* that the freezer has yet to hear of */
	int stops_end;
};

static void append(struct snapshot_job **list, struct snapshot_job *job)
{
	while (*list)
		list = &(*list)->next;
	job->next = NULL;
	*list = job;
}

static struct snapshot_job *take_first(struct snapshot_job **list)
{
	struct snapshot_job *job = *list;

	if (job)
		*list = job->next;
	return job;
}

static struct freezer *freezer_of(const struct trigger_queue *queue)
{
	return queue->context->capture ? queue->context->capture->freezer : NULL;
}

static bool automatic_waits(const struct trigger_queue *queue)
{
	for (const struct snapshot_job *job = queue->waiting; job; job = job->next)
		if (*job->trigger.name)
			return true;
	return false;
}

/* With the lock held. A ring that is stopped keeps the moment of a trigger that waits. */
static void pass_on_stops(struct trigger_queue *queue)
{
	bool restarts = !automatic_waits(queue);

	if (queue->held)
		return;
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

/* Starts the next freeze if it is time for that, and gives up the lock. */
static void advance_and_unlock(struct trigger_queue *queue, enum freeze_help help)
{
	bool starts = !queue->running && queue->waiting && !queue->held && !queue->closing;
	struct freezer *freezer = starts ? freezer_of(queue) : NULL;

	if (starts) {
		help = freezer_begin(freezer, help);
		queue->running = take_first(&queue->waiting);
	}
	pass_on_stops(queue);
	pthread_mutex_unlock(&queue->lock);
	if (starts)
		freezer_help(freezer, help);
}

static void on_paused(void *argument, int cpu, struct time_span span)
{
	const struct trigger_queue *queue = argument;

	tracker_note_pause(queue->context->tracker, cpu, span);
}

static void on_frozen(void *argument, const struct freeze_result *results)
{
	struct trigger_queue *queue = argument;

	pthread_mutex_lock(&queue->lock);
	queue->results = results;
	pthread_cond_signal(&queue->work);
	pthread_mutex_unlock(&queue->lock);
}

static void *run_writer(void *argument)
{
	struct trigger_queue *queue = argument;

	pthread_mutex_lock(&queue->lock);
	while (queue->running || !queue->closing) {
		const struct freeze_result *results = TAKE_PTR(queue->results);
		struct snapshot_job *job = queue->running;

		if (!results) {
			pthread_cond_wait(&queue->work, &queue->lock);
			continue;
		}
		pthread_mutex_unlock(&queue->lock);
		job->status = snapshot_save(queue->context, &job->trigger, results, &job->file, &job->error);
		if (job->status >= 0)
			queue->handlers.saved(queue->handlers.argument, job);
		pthread_mutex_lock(&queue->lock);
		append(&queue->done, TAKE_PTR(queue->running));
		eventfd_write(queue->wake_fd, 1);
		advance_and_unlock(queue, HELP_NONE);
		pthread_mutex_lock(&queue->lock);
	}
	pthread_mutex_unlock(&queue->lock);
	return NULL;
}

static void report_done(evutil_socket_t fd, short what UNUSED, void *argument)
{
	struct trigger_queue *queue = argument;
	eventfd_t count;

	eventfd_read(fd, &count);
	for (;;) {
		CLEANUP(freep) struct snapshot_job *job = NULL;

		pthread_mutex_lock(&queue->lock);
		job = take_first(&queue->done);
		pthread_mutex_unlock(&queue->lock);
		if (!job)
			return;
		queue->handlers.finished(queue->handlers.argument, job);
	}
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
	pthread_cond_init(&new->work, NULL);
	new->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (new->wake_fd < 0)
		r = negative_errno();
	else if (!(new->wake = event_new(base, new->wake_fd, EV_READ | EV_PERSIST, report_done, new)) ||
		 event_add(new->wake, NULL) < 0)
		r = -ENOMEM;
	else
		r = -pthread_create(&new->writer, NULL, run_writer, new);
	if (r < 0) {
		trigger_queue_free(new);
		return r;
	}
	new->writer_started = true;
	pthread_setname_np(new->writer, "lookback-write");
	*queue = new;
	return 0;
}

void trigger_queue_free(struct trigger_queue *queue)
{
	if (!queue)
		return;
	pthread_mutex_lock(&queue->lock);
	queue->closing = true;
	pthread_cond_signal(&queue->work);
	pthread_mutex_unlock(&queue->lock);
	if (queue->writer_started)
		pthread_join(queue->writer, NULL);
	if (freezer_of(queue))
		freezer_listen(freezer_of(queue), NULL);

	while (queue->waiting)
		free(take_first(&queue->waiting));
	while (queue->done)
		free(take_first(&queue->done));
	if (queue->wake)
		event_free(queue->wake);
	closep(&queue->wake_fd);
	pthread_cond_destroy(&queue->work);
	pthread_mutex_destroy(&queue->lock);
	free(queue);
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

/*
 * Returns the waiting job that the trigger can share, or NULL, and then how many are waiting. Different
 * incidents share one only behind a long queue, as when the disk hangs.
 */
static struct snapshot_job *find_alike(const struct trigger_queue *queue, const struct trigger *trigger,
				       size_t *count)
{
	for (struct snapshot_job *job = queue->waiting; job; job = job->next, ++*count)
		if (streq(job->trigger.kind, trigger->kind) && streq(job->trigger.reason, trigger->reason) &&
		    job->trigger.size == trigger->size &&
		    (job->trigger.incident == trigger->incident || *count >= QUEUE_INCIDENTS_MAX))
			return job;
	return NULL;
}

/* With the lock held, which keeps the writer from the job until it is filled in. */
static int enqueue(struct trigger_queue *queue, const struct trigger *trigger, uint64_t now, pid_t sender,
		   void *waiter)
{
	size_t count = 0;
	struct snapshot_job *job = find_alike(queue, trigger, &count);

	/* Triggers without a waiter are of a few fixed kinds and names, which bounds them. */
	if (waiter && (job ? job->waiter_count == QUEUE_WAITERS_MAX : count >= QUEUE_JOBS_MAX))
		return -EBUSY;
	if (!job) {
		job = calloc(1, sizeof(*job));
		if (!job)
			return -ENOMEM;
		append(&queue->waiting, job);
		job->trigger = *trigger;
		job->trigger.time = trigger->time ?: now;
		job->trigger.wall_time = perf_clock_to_wall(job->trigger.time);
		if (sender)
			name_sender(&job->trigger, sender);
	}
	if (waiter)
		job->waiters[job->waiter_count++] = waiter;
	return 0;
}

int trigger_queue_submit(struct trigger_queue *queue, const struct trigger *trigger, pid_t sender,
			 void *waiter)
{
	uint64_t now = perf_clock_now();
	int r;

	pthread_mutex_lock(&queue->lock);
	r = enqueue(queue, trigger, now, sender, waiter);
	advance_and_unlock(queue, waiter ? HELP_NONE : HELP_OWN_CPU);
	return r;
}

static void note_stop(struct trigger_queue *queue, int cpu, uint64_t stopped_at, bool restart)
{
	struct stop *stop = &queue->stops[cpu];

	assert(cpu >= 0 && cpu < CPUS_MAX);
	pthread_mutex_lock(&queue->lock);
	stop->at = MAX(stop->at, stopped_at);
	stop->restart_for = MAX(stop->restart_for, restart ? stopped_at : 0);
	queue->stops_end = MAX(queue->stops_end, cpu + 1);
	pass_on_stops(queue);
	pthread_mutex_unlock(&queue->lock);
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
	bool idle;

	pthread_mutex_lock(&queue->lock);
	queue->held = true;
	idle = !queue->running;
	pthread_mutex_unlock(&queue->lock);
	return idle;
}

void trigger_queue_release(struct trigger_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	queue->held = false;
	freezer_listen(freezer_of(queue), &queue->listener);
	advance_and_unlock(queue, HELP_NONE);
}

bool trigger_queue_is_empty(struct trigger_queue *queue)
{
	bool empty;

	pthread_mutex_lock(&queue->lock);
	empty = !queue->waiting && !queue->running && !queue->done;
	pthread_mutex_unlock(&queue->lock);
	return empty;
}
