/*
 * Takes each trigger through its freeze, the collecting of its code and the writing of its file. Each of
 * these serves one trigger at a time, and none waits for a later one unless memory is short. A trigger is
 * answered only by a file that was frozen after it came. Those that wait for a freeze together and ask for
 * the same share a file.
 */
#pragma once

#include <event2/event.h>

#include "daemon/snapshot/snapshot.h"

enum { QUEUE_JOBS_MAX = 16, QUEUE_INCIDENTS_MAX = 64, QUEUE_WAITERS_MAX = 256 };

struct snapshot_job {
	struct trigger trigger;
	void *waiters[QUEUE_WAITERS_MAX];
	size_t waiter_count;

	int status; /* once it is finished */
	struct stored_file file;
	struct error error;
};

struct queue_handlers {
	/* On the writer's thread, before the next snapshot can rotate the file away. */
	void (*saved)(void *argument, const struct snapshot_job *job);
	/* On the event loop, also after a failure. */
	void (*finished)(void *argument, const struct snapshot_job *job);
	void *argument;
};

struct trigger_queue;

/* It starts out held. context is borrowed, and may change only while the queue is held. */
int trigger_queue_new(struct event_base *base, const struct snapshot_context *context,
		      const struct queue_handlers *handlers, struct trigger_queue **queue);
/* Waits for the snapshots that are frozen, and drops the rest. */
void trigger_queue_free(struct trigger_queue *queue);

/*
 * From any thread. Dates a trigger that has no time and, if it can, starts the freeze before anything else.
 * One with a name is automatic, and goes ahead of the others. A sender, if not 0, is named at the end of the
 * detail. -EBUSY if too many wait, which only a trigger with a waiter is told.
 */
int trigger_queue_submit(struct trigger_queue *queue, const struct trigger *trigger, pid_t sender,
			 void *waiter);
/* Likewise, and sooner: the caller stops other CPUs too. So it may never return while one does not answer. */
int trigger_queue_submit_and_freeze(struct trigger_queue *queue, const struct trigger *trigger, pid_t sender);

/*
 * Both are for an event that has stopped its CPU's trace (rings/trace-stop.h), at this time on the perf
 * clock. They may be called from any thread, and wait for no CPU. After the first, a freeze gives that CPU 10
 * s to answer, since it may be printing an oops.
 */
void trigger_queue_note_stop(struct trigger_queue *queue, int cpu, uint64_t stopped_at);
/*
 * The second also has the trace disabled and enabled, which is journalled as a pause from the stop on. That
 * is left out if an enable has begun since the stop, and left to the freeze of an automatic trigger that
 * waits.
 */
void trigger_queue_restart_trace(struct trigger_queue *queue, int cpu, uint64_t stopped_at);

/*
 * Starts no freeze until it is released. Returns false if snapshots are under way: ask again after each.
 * Triggers are still frozen meanwhile, but not for ever.
 */
bool trigger_queue_hold(struct trigger_queue *queue);
void trigger_queue_release(struct trigger_queue *queue);
/* Whether every trigger has been reported as finished. */
bool trigger_queue_is_empty(struct trigger_queue *queue);
/* Adds the snapshots that are under way, and their memory, to the recorder's status. */
void trigger_queue_describe(struct trigger_queue *queue, json_t *status);
