/*
 * Changes the rings between snapshots: for a reload, a pause, CPUs that go and come, a suspend, a cgroup that
 * is made anew, and a PMU that has become free. All of it runs on the event loop.
 */
#pragma once

#include "daemon/api/api.h"
#include "daemon/recorder.h"
#include "daemon/triggers/queue.h"

struct reconfigure_handlers {
	/* With no snapshot under way. Calls recorder_reload(). */
	void (*reload)(void *context);
	void (*cpus_changed)(void *context);
	/* Nothing is recorded any more, and trying again has not helped. */
	void (*lost)(void *context);
	void *context;
};

struct reconfigurer;

/* Before the recorder starts, so that no CPU comes unseen. */
int reconfigurer_new(struct event_base *base, struct recorder *recorder, struct trigger_queue *queue,
		     const struct reconfigure_handlers *handlers, struct reconfigurer **reconfigurer);
void reconfigurer_free(struct reconfigurer *reconfigurer);

/* Once the recorder has started. */
void reconfigurer_start(struct reconfigurer *reconfigurer);
/* Does what is due, unless a snapshot is under way. Call it after each snapshot. */
void reconfigurer_advance(struct reconfigurer *reconfigurer);
void reconfigurer_reload(struct reconfigurer *reconfigurer);
/* duration is in ns, and 0 for no end. The request is answered once it is done, unless this fails. */
int reconfigurer_pause(struct reconfigurer *reconfigurer, bool paused, uint64_t duration,
		       struct api_request *request, struct error *error);
/* Adds "paused", "resumes_in_ms" and its own warnings to the recorder's status. */
void reconfigurer_describe(const struct reconfigurer *reconfigurer, json_t *status);
