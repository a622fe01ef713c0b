/* `lookback export`: a new format is one more row in export.c. */
#pragma once

#include "client/views/view.h"

#define EXPORT_FORMATS "folded or perf"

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

/* Whether to work from samples and switch records, and not from a trace. */
static inline bool export_uses_samples(const struct view *view)
{
	return !view_has_trace(view) || view->cli->listing == LISTING_SAMPLES;
}

int export_folded(struct view *view, FILE *out);
int export_perf(struct view *view);
