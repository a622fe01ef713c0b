/* `lookback export`: a new format is one more row in export.c. */
#pragma once

#include "lib/analysis/call-view.h"

#define EXPORT_FORMATS "perfetto, svg, folded or perf"

struct export_format {
	const char *name;
	bool binary; /* not for a terminal */
	/*
	 * One of the two; both return 0 or a negative errno, with view->error if they have more to say.
	 * `write` gets the file that -o names. `create` makes view->cli->output itself, as a folder needs.
	 */
	int (*write)(struct view *view, FILE *out);
	int (*create)(struct view *view);
};

/* NULL if there is none of this name. */
const struct export_format *export_format_find(const char *name);

/* Whether the filters pass the thread, where it runs now, at this time. */
static inline bool export_wants(const struct view *view, const struct thread *thread, uint64_t time)
{
	return time >= view->since && call_view_wants_cpu(view, thread->cpu) &&
	       view_wants_task(view, &thread->name);
}

int export_perfetto(struct view *view, FILE *out);
int export_svg(struct view *view, FILE *out);
int export_folded(struct view *view, FILE *out);
int export_perf(struct view *view);
