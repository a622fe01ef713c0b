/* The system calls of a trace, and where each spent its time. */
#pragma once

#include "lib/analysis/calls/list.h"

struct syscall_row {
	struct call_record record;
	const char *mostly_in; /* NULL if no function below its entry has most of the time */
};

/* All zeros is an empty one. */
struct syscall_table {
	struct syscall_row *rows; /* the longest first */
	size_t count;
	uint64_t gaps; /* that pass the query */
};

int syscall_table_make(struct reader *reader, const struct query *query, struct syscall_table *table,
		       struct error *error);
void syscall_table_done(struct syscall_table *table);
