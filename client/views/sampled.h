/* `lookback tree` and `lookback calls` from samples, which give shares of CPU time and no single call. */
#pragma once

#include "client/export/profile.h"

int sampled_tree(struct view *view);
int sampled_calls(struct view *view);

/* What both share. */

/* Counts the busy samples that pass the filters. */
int sampled_profile(const struct view *view, struct profile *profile);
/* Says that the figures are estimates, and from what. */
void sampled_print_heading(const struct view *view, const struct profile *profile);
/* "~1.2 s", or "?" if the rate is not known. Returns out. */
const char *sampled_time_text(char out[static 40], const struct view *view, uint64_t samples);
#define SAMPLED_TIME(view, samples) sampled_time_text((char[40]){0}, (view), (samples))
json_t *sampled_time_json(const struct view *view, uint64_t samples);

static inline double sampled_percent(const struct profile *profile, uint64_t samples)
{
	return 100.0 * (double)samples / (double)MAX(profile->root.total, 1);
}
