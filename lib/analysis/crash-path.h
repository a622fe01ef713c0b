/* How a CPU got to a panic, an oops or a WARN: its open calls, and its last branches before a fault. */
#pragma once

#include "lib/analysis/trigger-state.h"

enum { CRASH_BRANCHES = 8 };

struct crash_path {
	int cpu;
	const struct sighting *sighting; /* NULL if the file is of no such event, or lacks that CPU */
	const struct call *fault;        /* NULL unless the report is of one */
	struct flow_event arrival;       /* the fault's own branch; its `to` is 0 if it was not found */
	struct flow_event branches[CRASH_BRANCHES]; /* before that, oldest first */
	size_t branch_count;
};

/* Takes the calls that only report the crash off that CPU's stack in `state`, which must outlive the path. */
int crash_path_find(struct reader *reader, struct trigger_state *state, struct crash_path *path,
		    struct error *error);
