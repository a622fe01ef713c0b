/* The time of a trace by function. */
#pragma once

#include "lib/analysis/reader.h"

/* The times are those that the query covers, and have no interrupts or faults in them. */
struct function_row {
	const struct function *function;
	uint64_t count, cut; /* calls, and how many of them the trace or the query lacks a part of */
	uint64_t self, total, off_cpu;
};

/* All zeros is an empty one. */
struct function_table {
	struct function_row *rows; /* the most self time first */
	size_t count;
	uint64_t gaps; /* that pass the query */
};

int function_table_make(struct reader *reader, const struct query *query, struct function_table *table,
			struct error *error);
void function_table_done(struct function_table *table);
