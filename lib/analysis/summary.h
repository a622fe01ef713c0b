/* One pass over a whole recording: what it holds, and how far it can be trusted. */
#pragma once

#include "client/commands/reading.h"

struct found_gap {
	struct gap gap;
	uint64_t time;
	int cpu;
	size_t order;
	uint64_t until; /* when the flow or another gap began; TIME_NEVER if neither did */
};

/* What the trace says of a CPU at the trigger. */
struct trace_position {
	enum { POSITION_UNKNOWN, POSITION_INSIDE, POSITION_LEFT } state;
	uint64_t address, time; /* where it was, or where and when it left what is traced */
	struct task_id task;
};

struct survey {
	struct reading *reading;
	struct flow_totals *totals;       /* by CPU index */
	struct trace_position *positions; /* likewise; they mean nothing if ranges were skipped */
	size_t *open_gaps;                /* likewise: the number, from 1, of the gap that it is in */
	struct found_gap *gaps;
	size_t gap_count, gap_capacity;
	uint64_t instructions, branches, samples, errors;
};

/* survey_done() is needed after a failure too. */
int survey_take(struct reading *reading, struct survey *survey);
/* Or in steps, with positions: the visitor is given each CPU's events, and its totals are filled in. */
int survey_begin(struct reading *reading, struct survey *survey, struct flow_visitor *visitor);
void survey_end(struct survey *survey);
void survey_done(struct survey *survey);
/* Forgets the gaps that lie outside the span. */
void survey_narrow(struct survey *survey, struct time_span span);

/* The time that a CPU's trace or samples cover, or that those of all chosen CPUs do. `from` is 0 if none. */
struct time_span survey_window(const struct survey *survey, size_t cpu_index, enum stream_kind kind);
struct time_span survey_common_window(const struct survey *survey, enum stream_kind kind);

/* The lines of headline_scope(). */
void survey_print_scope(const struct survey *survey);
/* A line for each kind of gap, up to `gap_lines`, then for each damaged part and each warning. */
int survey_print_findings(const struct survey *survey, size_t gap_lines);
/* Adds errors, gaps, damage and warnings to an object, which it takes over and returns. */
json_t *survey_add_findings(const struct survey *survey, json_t *object);
