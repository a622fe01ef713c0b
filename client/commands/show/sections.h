/* The sections of `lookback show`, as text and as JSON. */
#pragma once

#include "client/commands/reading.h"
#include "lib/analysis/overview.h"

/* A line for each chosen CPU, and what explains them. */
int trigger_state_print(const struct reading *reading, const struct summary *summary,
			const struct trigger_state *state);
json_t *trigger_state_json(const struct reading *reading, const struct summary *summary,
			   const struct trigger_state *state);

/* Nothing, and null, if the file is of no crash. */
void crash_path_print(const struct reading *reading, const struct crash_path *path);
json_t *crash_fault_json(const struct reading *reading, const struct crash_path *path);
json_t *crash_path_json(const struct reading *reading, const struct crash_path *path);

/* Nothing, and null, if the file names none. */
void victim_print(const struct manifest *manifest);
json_t *victim_json(const struct manifest *manifest);
json_t *sender_json(const struct manifest *manifest);

/* Prints nothing unless the trigger was an automatic one. */
void cause_print(const struct reading *reading);
/* Adds "name", "log", "cause", "victim" and "sender" to the trigger's object. */
void cause_add_json(const struct reading *reading, json_t *trigger);
