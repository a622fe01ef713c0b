/* The lines that say what a snapshot is and how far to trust it. All are safe to print. */
#pragma once

#include "lib/analysis/summary.h"

enum { HEADLINE_MAX = 4096 };

/* The host, the time, the trigger and the source. Returns out. */
const char *headline_trigger(const struct manifest *manifest, char out[static HEADLINE_MAX]);
/* "complete: trace 12 ms, samples 41 s, waits 60 s": the verdict ends at the first colon. Returns out. */
const char *headline_trust(const struct summary *summary, char out[static HEADLINE_MAX]);
/* "missing: ...", of the holes from *next on that have one kind and one cause. Advances *next. Returns out.
 */
const char *headline_holes(const struct recording *recording, const struct coverage *coverage, size_t *next,
			   char out[static HEADLINE_MAX]);

/* What was left out on purpose, which matters as much as a gap to whoever looks for something. */
enum scope_line { SCOPE_SOURCE, SCOPE_MODE, SCOPE_TASKS, SCOPE_ADDRESSES, SCOPE_LINES };

/* Returns false if there is nothing of this kind to say. */
bool headline_scope(const struct manifest *manifest, enum scope_line line, char out[static HEADLINE_MAX]);

/* The date and the time of day, to the millisecond. Returns out. */
const char *wall_time_text(char out[static 64], const char *separator, const char *zone, uint64_t time);
