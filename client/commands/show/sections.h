/* The sections of `lookback show`, as text and as JSON. */
#pragma once

#include "client/commands/reading.h"
#include "lib/analysis/overview.h"

/* A line for each chosen CPU, and what explains them. */
int trigger_state_print(const struct reading *reading, const struct summary *summary,
			const struct trigger_state *state);
json_t *trigger_state_json(const struct reading *reading, const struct summary *summary,
			   const struct trigger_state *state);

/* Nothing, and null, if the file is of no process's crash and no oops. */
int crash_site_print(const struct reading *reading, const struct crash_site *site);
json_t *crash_site_json(const struct reading *reading, const struct crash_site *site);

/* Nothing, and null, if the file is of no crash. Without the calls, if the crash site has shown them. */
void crash_path_print(const struct reading *reading, const struct crash_path *path, bool with_calls);
json_t *crash_fault_json(const struct reading *reading, const struct crash_path *path);
json_t *crash_path_json(const struct reading *reading, const struct crash_path *path);

/* "SIGSEGV". Returns out. */
const char *signal_text(char out[static 32], int signal);
/* Nothing, and null, if the file names none. */
void victim_print(const struct manifest *manifest);
json_t *victim_json(const struct manifest *manifest);
json_t *sender_json(const struct manifest *manifest);

/* Prints nothing unless the trigger was an automatic one, and little if the crash site has been printed. */
void cause_print(const struct reading *reading, bool has_site);
/* Adds "name", "log", "cause", "victim" and "sender" to the trigger's object. */
void cause_add_json(const struct reading *reading, json_t *trigger);
