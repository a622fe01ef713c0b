/* What a query chooses, in another tool's format. A new format is one more row in export.c. */
#pragma once

#include "lib/analysis/reader.h"

#define EXPORT_FORMATS "perfetto, svg, folded or perf"

struct export_job {
	struct reader *reader;
	const struct query *query;
	bool samples;      /* in place of the trace, if there is one */
	bool whole_window; /* a picture shows all of the longest window, however short the others are */
	struct error *error;
};

struct export_format {
	const char *name;
	bool binary;          /* not for a terminal */
	bool states_coverage; /* the format has a place for that */
	/*
	 * One of the two; both return 0 or a negative errno, with job->error if they have more to say.
	 * The folder appears whole or not at all, and takes the place of nothing but an empty one.
	 */
	int (*write)(const struct export_job *job, FILE *out);
	int (*create)(const struct export_job *job, const char *folder);
};

/* NULL if there is none of this name. */
const struct export_format *export_format_find(const char *name);

static inline bool export_is_sampled(const struct export_job *job)
{
	return job->samples || !recording_has_trace(job->query->recording);
}

int export_perfetto(const struct export_job *job, FILE *out);
int export_svg(const struct export_job *job, FILE *out);
int export_folded(const struct export_job *job, FILE *out);
int export_perf(const struct export_job *job, const char *folder);

/* Where in its folder a perf export has the programs, for perf's --symfs. */
#define SYMFS_FOLDER "symfs"
