/* `lookback tree` and `lookback calls` from samples, which give shares of CPU time and no single call. */
#pragma once

#include "client/commands/reading.h"
#include "lib/analysis/profile.h"

int sampled_tree(struct reading *reading);
int sampled_calls(struct reading *reading);

/* What both share. */

/* Says that the figures are estimates, and from what. */
void sampled_print_heading(const struct reading *reading, const struct profile *profile);
/* "~1.2 s", or "?" if weights are no times. Returns out. */
const char *sampled_time_text(char out[static 40], const struct reading *reading, uint64_t weight);
#define SAMPLED_TIME(reading, weight) sampled_time_text((char[40]){0}, (reading), (weight))
/* The fields `comm` and, for the recorder's threads, `recorder`. */
json_t *sampled_thread_json(const struct name *thread);
json_t *sampled_time_json(const struct reading *reading, uint64_t weight);

static inline double sampled_share(const struct profile *profile, uint64_t weight)
{
	return (double)weight / (double)MAX(profile->root.total, 1);
}

static inline double sampled_percent(const struct profile *profile, uint64_t weight)
{
	return 100 * sampled_share(profile, weight);
}
