/*
 * Changes the rings between snapshots: for a reload, a pause, CPUs that go and come, a suspend, a cgroup that
 * is made anew, and a PMU that has become free. Opening or closing an event waits for its CPU, for ever if
 * that is stuck, so this has a thread and a loop of its own. The functions here are for the main loop.
 */
#pragma once

#include "daemon/api/api.h"
#include "daemon/recorder.h"
#include "daemon/triggers/queue.h"

struct reconfigure_handlers {
	/* On that thread, with no snapshot under way. Calls recorder_reload(). */
	void (*reload)(void *context);
	/* The others run on the main loop, and may read the recorder. */
	void (*reloaded)(void *context);
	void (*cpus_changed)(void *context);
	/* Nothing is recorded any more, and trying again has not helped. */
	void (*lost)(void *context);
	void *context;
};

struct reconfigurer;

/* Before the recorder starts, so that no CPU comes unseen. */
int reconfigurer_new(struct event_base *base, struct recorder *recorder, struct trigger_queue *queue,
		     const struct reconfigure_handlers *handlers, struct reconfigurer **reconfigurer);
/* Waits for the change that is under way. */
void reconfigurer_free(struct reconfigurer *reconfigurer);

/* Once the recorder has started. It belongs to the thread from then on. */
int reconfigurer_start(struct reconfigurer *reconfigurer);
/* Call it after each snapshot, for which a change may have waited. */
void reconfigurer_advance(struct reconfigurer *reconfigurer);
void reconfigurer_reload(struct reconfigurer *reconfigurer);
/* duration is in ns, and 0 for no end. The request is answered once it is done, unless this fails. */
int reconfigurer_pause(struct reconfigurer *reconfigurer, bool paused, uint64_t duration,
		       struct api_request *request, struct error *error);
/*
 * As recorder_status(), with "paused", "resumes_in_ms" and its own warnings. It waits for a change only in
 * its first seconds, and then tells of the state before it.
 */
json_t *reconfigurer_status(struct reconfigurer *reconfigurer);
