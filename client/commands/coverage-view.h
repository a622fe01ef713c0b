/* How a command says for which time it speaks, and what is missing there. */
#pragma once

#include <jansson.h>

#include "client/commands/reading.h"

/* A line for each of these KNOWLEDGE_BIT()s and each cause. */
void holes_print(const struct reading *reading, const struct coverage *coverage, unsigned kinds);
json_t *holes_json(const struct reading *reading, const struct coverage *coverage, unsigned kinds);

/* "trace: -12 ms to 5 us; on every CPU from -3 ms", and the holes. Call these once the result is made. */
void coverage_view_print(const struct reading *reading, enum knowledge kind);
/* Adds `span`, `common_span` and `holes`. Takes over the object; NULL without memory. */
json_t *coverage_view_add_json(const struct reading *reading, enum knowledge kind, json_t *object);

/* The same for a view of shares, whose heading has the span. */
void coverage_view_print_shares(const struct reading *reading);
json_t *coverage_view_add_shares_json(const struct reading *reading, json_t *object);

/*
 * For output that has no place for it: on standard error, if that is a terminal or something was lost.
 * With `shares`, the span is that of coverage_of_shares().
 */
void coverage_view_note(const struct reading *reading, enum knowledge kind, bool shares);
