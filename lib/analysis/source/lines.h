/* The source lines that one call ran, and the ways that its conditions went, beside the other calls'. */
#pragma once

#include "lib/analysis/source/paths.h"

/* A function, or one that is inlined in another at some line. */
struct line_group {
	struct line_group *caller; /* NULL for a real function, and for an inlined one that was asked for */
	const char *label;
	struct source_line call;
	size_t order;  /* from 1, as the call first came to it; 0 if it never did */
	bool is_whole; /* else only what stands out is listed */
	bool has_turn;
};

struct tally_of_calls {
	uint64_t times; /* in the call itself */
	uint32_t calls; /* in how many calls at all, that one too */
	const struct path *last;
};

struct line_way {
	struct line_way *next;
	enum { WAY_TO_LINE, WAY_OUT, WAY_TAKEN, WAY_NOT_TAKEN } kind; /* the last two only without a line */
	const struct line_group *group;
	struct source_line line;
	struct tally_of_calls tally;
	bool has_own_branch; /* the call came here by a branch that went so in no other */
};

struct line_row {
	struct line_group *group;
	const struct source_scope *scope;
	struct source_line line; /* a branch may have none, and then has an offset in its function */
	uint64_t offset;
	struct tally_of_calls tally;
	const struct statement *statement; /* while it is being made */
	struct line_way *ways;             /* those of all calls */
	bool selects;                      /* it picks a value by a condition, without a branch */
};

/* All zeros is an empty one. */
struct call_lines {
	size_t calls;           /* how many were compared */
	struct line_row **rows; /* those of the call that are listed, by group and line */
	size_t count, capacity;
	size_t left_out; /* of functions that are inlined from other files, and took no turn */
	struct hashmap groups, all_rows;
};

/* Lists all that ran in the outermost `depth` levels of calls, and of deeper ones what stands out. 0 is as 1,
 * but leaves some out. */
int call_lines_find(const struct paths *paths, const struct path *subject, unsigned depth,
		    struct call_lines *lines);
void call_lines_done(struct call_lines *lines);

static inline bool line_way_stands_out(const struct call_lines *lines, const struct line_way *way)
{
	return way->tally.times && lines->calls > 1 && (way->tally.calls == 1 || way->has_own_branch);
}

bool line_row_stands_out(const struct call_lines *lines, const struct line_row *row);
