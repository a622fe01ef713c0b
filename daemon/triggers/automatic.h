/* The automatic triggers. Each has a thread, so that one which is held up delays no other. For the event
 * loop. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/rings/trace-stop.h"
#include "daemon/triggers/queue.h"

struct automatic_triggers;

/* stop may be NULL. */
int automatic_triggers_new(struct trigger_queue *queue, const struct trace_stop *stop,
			   struct automatic_triggers **triggers);
/* A snapshot that waits for its delay is queued at once. */
void automatic_triggers_free(struct automatic_triggers *triggers);

/* Triggers whose settings are unchanged go on as they were. Waits a little for the others to be armed. */
void automatic_triggers_configure(struct automatic_triggers *triggers, const struct config *config);
void automatic_triggers_follow_cpus(struct automatic_triggers *triggers);
void automatic_triggers_note_saved(struct automatic_triggers *triggers, const char *name);
/* Adds "triggers" and "snapshots.suppressed" to the recorder's status. */
void automatic_triggers_describe(struct automatic_triggers *triggers, json_t *status);
