/* SIGUSR2 takes a snapshot. It has threads of its own, so that nothing on the event loop delays the freeze.
 */
#pragma once

#include "daemon/triggers/queue.h"

struct signal_trigger;

/* The signal must be blocked in every thread. One that is pending already is served. */
int signal_trigger_new(struct trigger_queue *queue, struct signal_trigger **trigger);
/* Queues a signal that is still pending, and takes no more. It does not wait long for a CPU that is stuck. */
void signal_trigger_stop(struct signal_trigger *trigger);
/* This does. */
void signal_trigger_free(struct signal_trigger *trigger);
