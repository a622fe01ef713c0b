/* The path that the workload takes, as a string of edges, and how far a decoded one differs from it. */
#pragma once

#include "client/selftest/workload-code.h"
#include "lib/trace/flow.h"

#define EDGE_NAME(name, kind, from, to) EDGE_##name,
enum edge {
	PATH_EDGES(EDGE_NAME) EDGES,
	/* Only in a decoded path. */
	EDGE_UNKNOWN = EDGES, /* a branch that the code does not have */
	EDGE_GAP,
	EDGE_EXCUSED_GAP, /* one that is no fault of Lookback's, such as an overflow */
};
#undef EDGE_NAME

enum { PATH_ROUNDS = 4096 };

/* Always the same. It migrates once, halfway. */
void path_script(uint8_t script[static PATH_ROUNDS]);
/* Fills an empty buffer with a byte for each edge. Returns 0 or -ENOMEM. */
int path_expect(struct buffer *edges);

/* By offsets from selftest_path. May be EDGE_UNKNOWN. */
enum edge edge_find(enum branch_kind kind, uint64_t from, uint64_t to);
enum branch_kind edge_kind(enum edge edge);

struct path_difference {
	uint64_t expected, right, wrong;
	uint64_t missing, excused; /* the second are among the first */
	uint64_t first; /* how many expected edges came before the first that is wrong, or missing without
			   excuse */
};

struct path_difference path_compare(const struct buffer *expected, const struct buffer *decoded);

static inline bool path_differs(const struct path_difference *difference)
{
	return difference->wrong || difference->missing > difference->excused;
}
