/* Takes a snapshot, with the stack, when a recorded command or one of its descendants crashes. For the event
 * loop. */
#pragma once

#include "daemon/triggers/queue.h"

struct command_crashes;

/* Before the command's exec. */
int command_crashes_new(struct event_base *base, struct trigger_queue *queue, pid_t command,
			struct command_crashes **result, struct error *error);
void command_crashes_free(struct command_crashes *crashes);
DEFINE_CLEANUP(struct command_crashes *, command_crashes_free)

/* Call it before the command is reaped. Returns whether its own crash has a snapshot. crashes may be NULL. */
bool command_crashes_catch_up(struct command_crashes *crashes);
