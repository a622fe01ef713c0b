/* What an automatic trigger saw: the task and its stack, or the kernel's report. */
#pragma once

#include "lib/analysis/view.h"

/* Prints nothing for other snapshots. */
void cause_print(const struct view *view);
/* Adds "name", "log" and "cause" to the trigger's object. */
void cause_add_json(const struct view *view, json_t *trigger);
