/* What limits the trust in a file, as `show`, `timeline` and `check` print it. */
#pragma once

#include "client/commands/reading.h"
#include "lib/analysis/summary.h"

/* What was not recorded on purpose. */
void findings_print_scope(const struct reading *reading);
/* A line for each kind of gap, up to `gap_lines`, then for the holes of these KNOWLEDGE_BIT()s, each damaged
 * part and each warning. */
int findings_print(const struct reading *reading, const struct summary *summary, unsigned kinds,
		   size_t gap_lines);
/* Adds the coverage, errors, gaps, damage and warnings to an object, which it takes over and returns. */
json_t *findings_add_json(const struct reading *reading, const struct summary *summary, json_t *object);
