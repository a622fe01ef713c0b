/* What the printers of `tree` and `calls` share. */
#pragma once

#include <jansson.h>

#include "client/commands/reading.h"
#include "lib/analysis/calls/list.h"

/* Whether the view works from samples: the file has no trace, or --samples asks for them. */
static inline bool call_view_is_sampled(const struct reading *reading)
{
	return !recording_has_trace(reading->recording) || reading->cli->listing == LISTING_SAMPLES;
}

static inline bool call_view_is_timed(const struct reading *reading)
{
	const struct manifest *manifest = &reading->recording->manifest;

	return manifest->trace_format == TRACE_INTEL_PT ? manifest->pt.tsc && manifest->tsc.mult
							: !reading->recording->dated_late;
}

/* A duration in the trace: "?" or null if that has no timestamps. */
#define CALL_DURATION(reading, time) (call_view_is_timed(reading) ? TEXT_DURATION(time) : "?")
json_t *call_duration_json(const struct reading *reading, uint64_t time);

/* Fails if the view works from samples, which show no single call. */
int call_view_need_trace(struct reading *reading, const char *option);

/* What the trace covers, and how many gaps it has there. */
void call_view_print_coverage(const struct reading *reading, uint64_t gaps);
/* The same, and then the fields, which it takes over. */
int call_view_print_json(const struct reading *reading, uint64_t gaps, json_t *fields);

/* "F@N", safe to print, and quoted if a shell needs that. Returns a string to free, or NULL without memory.
 */
char *call_name_for_shell(const char *function, const struct call_record *record);

enum { CALL_TASK_TEXT_MAX = sizeof((struct task_name){0}.text) + sizeof(RECORDER_MARK) };

/* "sh/124", with its mark. Returns out. */
const char *call_task_text(const struct reading *reading, const struct call_record *record,
			   char out[static CALL_TASK_TEXT_MAX]);
#define CALL_TASK_TEXT(reading, record) call_task_text((reading), (record), (char[CALL_TASK_TEXT_MAX]){0})

/* Its `call` is F@N as --call takes it, not quoted. */
json_t *call_record_json(const struct reading *reading, const char *function,
			 const struct call_record *record);

/* The words for CALL_ENTERED_BEFORE and the other flags, by bit. */
extern const char *const call_flag_names[4];

/* " that the filters let through", or "" if none is given. */
const char *call_view_filter_note(const struct reading *reading);
/* How many of a list's rows to print: as --top says, else a screenful on a terminal, else all. */
size_t call_view_row_limit(const struct reading *reading);

static inline size_t call_view_rows(const struct reading *reading, size_t count)
{
	size_t limit = call_view_row_limit(reading);

	return MIN(count, limit);
}

/* Says how many were left out, if any. */
void call_view_print_rest(size_t shown, size_t count);
