/* What an automatic trigger saw: the task and its stack, or the kernel's report. */
#pragma once

#include "client/commands/reading.h"

/* Prints nothing for other snapshots. */
void cause_print(const struct reading *reading);
/* Adds "name", "log" and "cause" to the trigger's object. */
void cause_add_json(const struct reading *reading, json_t *trigger);
