/* `lookback export`: a new format is one more row in export.c. */
#pragma once

#include "lib/analysis/call-view.h"

#define EXPORT_FORMATS "perfetto, svg, folded or perf"

struct export_format {
	const char *name;
	bool binary; /* not for a terminal */
	/*
	 * One of the two; both return 0 or a negative errno, with reading->error if they have more to say.
	 * `write` gets the file that -o names. `create` makes reading->cli->output itself, as a folder needs.
	 */
	int (*write)(struct reading *reading, FILE *out);
	int (*create)(struct reading *reading);
};

/* NULL if there is none of this name. */
const struct export_format *export_format_find(const char *name);

/* Whether the filters pass the thread, where it runs now, at this time. */
static inline bool export_wants(const struct reading *reading, const struct thread *thread, uint64_t time)
{
	return time >= reading->query.from && call_view_wants_cpu(reading, thread->cpu) &&
	       query_has_task(&reading->query, &thread->name);
}

int export_perfetto(struct reading *reading, FILE *out);
int export_svg(struct reading *reading, FILE *out);
int export_folded(struct reading *reading, FILE *out);
int export_perf(struct reading *reading);
