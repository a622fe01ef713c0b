/* What the views of calls share: the replay, and the filters as they apply to a call. */
#pragma once

#include "client/commands/reading.h"
#include "lib/calls/calls.h"

/* Whether the view works from samples: the file has no trace, or --samples asks for them. */
static inline bool call_view_is_sampled(const struct reading *reading)
{
	return !recording_has_trace(reading->recording) || reading->cli->listing == LISTING_SAMPLES;
}

int call_view_open(struct reading *reading, struct calls **calls);
/* The detail is that of the first replay. */
int call_view_open_with(struct reading *reading, enum flow_detail detail,
			const struct call_visitor *first_visitor, const struct flow_visitor *first_flow,
			struct calls **calls);
bool call_view_wants_cpu(const struct reading *reading, int cpu);
/* When the call is left: it passes if it began or ended on a chosen CPU, and did not end before --last. */
bool call_view_wants(const struct reading *reading, const struct thread *thread, const struct call *call);

/* Whether it is the kernel's entry for something that the thread did not ask for. */
static inline bool call_kind_interrupts(enum call_kind kind)
{
	return kind == CALL_INTERRUPT || kind == CALL_FAULT;
}

/* The first member of a visitor's context, for call_pass_count_gap(). */
struct call_pass {
	struct reading *reading;
	uint64_t gaps; /* that pass the filters */
};

int call_pass_count_gap(void *context, int cpu, uint64_t time, const struct gap *gap);
void call_pass_print_gaps(const struct call_pass *pass);

/* A call that has been left. */
struct call_record {
	uint64_t serial, start, wall, off_cpu, interrupted, idle;
	struct task_id task;
	int cpu;
	unsigned flags;
};

struct call_record call_record_of(const struct thread *thread, const struct call *call);
/* For qsort(), of records or of what starts with one: the longest first, and of equals the earliest. */
int call_record_compare(const void *a, const void *b);
/* The name that the task had when the call ended. Returns name. */
const struct task_name *call_record_task(const struct reading *reading, const struct call_record *record,
					 struct task_name *name);
json_t *call_record_json(const struct reading *reading, const struct call_record *record);

static inline uint64_t call_record_own_time(const struct call_record *record)
{
	return saturating_sub(record->wall, record->off_cpu + record->interrupted + record->idle);
}

/* The words for CALL_ENTERED_BEFORE and the other flags, by bit. */
extern const char *const call_flag_names[4];

/* " that the filters let through", or "" if none is given. */
const char *call_view_filter_note(const struct reading *reading);
/* How many of a list's rows to print: as --top says, else a screenful on a terminal, else all. */
size_t call_view_row_limit(const struct reading *reading);

static inline size_t call_view_rows(const struct reading *reading, size_t count)
{
	size_t limit = call_view_row_limit(reading);

	return MIN(count, limit);
}

/* Says how many were left out, if any. */
void call_view_print_rest(size_t shown, size_t count);
