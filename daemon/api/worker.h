/* A thread that waits for the disk, so that the event loop need not. Jobs run in order. */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "common/base/util.h"

struct job {
	void (*run)(struct job *job);  /* on the thread */
	void (*done)(struct job *job); /* then on the loop */
	STAILQ_ENTRY(job) link;
};

struct worker;

int worker_new(struct event_base *base, struct worker **worker);
void worker_submit(struct worker *worker, struct job *job);
/*
 * Frees the worker and forgets its jobs. Returns false if one is stuck: the thread is then left to itself,
 * and what the job uses must not be freed.
 */
bool worker_stop(struct worker *worker);
