/* All that is kept of the records in a perf.data file or directory. */
#pragma once

#include "lib/input/perf/code.h"
#include "lib/input/perf/coresight.h"
#include "lib/input/perf/losses.h"
#include "lib/input/perf/sampler.h"

/* All zeros is an empty one. */
struct perf_contents {
	struct perf_file file;
	struct perf_trace_setup setup;
	struct perf_coresight coresight;
	struct perf_journal journal;
	struct perf_queues queues;
	struct perf_sampler sampler;
	struct perf_losses losses;
	uint64_t end_time;  /* of the newest record */
	uint64_t aux_bytes; /* of a trace of any kind */
	uint64_t aux_tsc;   /* near the trace */
	struct time_span lost,
		throttled; /* from the first such time to the last; `from` is 0 if there was none */
	bool has_switches;
};

/* The AUX pieces in the queues refer to fd. folder is -1 unless the file is the `data` of a directory. */
int perf_contents_read(struct perf_contents *contents, int fd, int folder, struct error *error);
void perf_contents_done(struct perf_contents *contents);
