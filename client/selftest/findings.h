/* What a snapshot shows of the workload, held against what it did. */
#pragma once

#include "client/commands/reading.h"
#include "client/selftest/known-path.h"
#include "client/selftest/workload.h"

enum { GAP_CAUSES = GAP_MISMATCH + 1 };

struct tally {
	uint64_t expected, right, wrong;
};

/* What one ring holds of the load. */
struct ring_use {
	uint64_t bytes, duration; /* 0 if not known */
	bool wrapped;
};

struct sample_findings {
	struct tally phases[LOAD_PHASES], waits; /* of samples, `expected` follows from the frequency */
	bool mistimed;                           /* the waits did not take as long as they seem to */
	struct ring_use ring;
};

struct trace_findings {
	struct path_difference path;
	uint64_t gaps[GAP_CAUSES]; /* that began in the workload's time */
	bool overwritten;          /* a ring begins after its part of the path did */
	struct ring_use ring;
};

/* The query is narrowed to the workload. Both return 0 or a negative errno. */
int check_samples(struct reading *reading, const struct workload_order *order,
		  const struct workload_account *account, struct sample_findings *findings);
int check_trace(struct reading *reading, const struct workload_order *order,
		const struct workload_account *account, struct trace_findings *findings);
