/* The calls of one function or system call, and their names: F@N, F@slowest, F@median and F@last. */
#pragma once

#include "lib/analysis/reader.h"

/* A call that has been left. */
struct call_record {
	struct call_id id;
	uint64_t off_cpu, interrupted, idle;
	const char *event;
	struct task_id task;
	uint32_t number; /* among all calls of that name in the recording, from 1 */
	uint8_t flags;
	bool passes; /* the query */
};

static inline uint64_t call_record_wall(const struct call_record *record)
{
	return record->id.end - record->id.start;
}

static inline uint64_t call_record_own_time(const struct call_record *record)
{
	return saturating_sub(call_record_wall(record), record->off_cpu + record->interrupted + record->idle);
}

/* For qsort(), of records or of what starts with one: the longest first, and of equals the earliest. */
int call_record_compare_wall(const void *a, const void *b);
/* Likewise, in the order of their numbers. */
int call_record_compare_start(const void *a, const void *b);
/* The name that the task had when the call ended. Returns name. */
const struct task_name *call_record_task(const struct recording *recording, const struct call_record *record,
					 struct task_name *name);

/* When the call is left: whether some of its time passes, its first or last CPU, and its task's last name. */
static inline bool query_has_call(const struct query *query, const struct thread *thread,
				  const struct call *call)
{
	return call->end >= query->from && call->start <= query->until &&
	       (query_has_cpu(query, call->cpu) || query_has_cpu(query, thread->cpu)) &&
	       (!query_chooses_tasks(query) || query_has_task(query, &thread->name));
}

struct call_subject {
	const char *name; /* a label or a symbol; NULL for every system call */
	bool is_syscall;
};

/* All zeros is an empty one. */
struct call_list {
	struct call_record *records; /* by start */
	size_t count, capacity;
	uint64_t gaps; /* that pass the query */
};

/*
 * Lists the calls that pass the query, in a single pass. -ENOENT if a name is given and there is none, with
 * the reason and near names in `error`.
 */
int call_list_find(struct reader *reader, const struct query *query, struct call_subject subject,
		   struct call_list *list, struct error *error);
void call_list_done(struct call_list *list);

/* A list in two parts, each the longest first. It points into the list, which it has reordered. */
struct call_ranking {
	const struct call_record *whole, *cut;
	size_t whole_count, cut_count;
};

struct call_ranking call_list_rank(struct call_list *list);

/* By nearest rank, so that it is a call that happened. There must be one. */
static inline const struct call_record *call_percentile(const struct call_record *ranked, size_t count,
							size_t percent)
{
	return &ranked[count - MAX((count * percent + 99) / 100, (size_t)1)];
}

enum call_choice { CHOOSE_NUMBER, CHOOSE_SLOWEST, CHOOSE_MEDIAN, CHOOSE_LAST };

struct call_name {
	const char *text;
	size_t length; /* of F, which may itself hold an @ */
	enum call_choice choice;
	uint32_t number;
};

/* It borrows the text. Returns 0 or -EINVAL. */
int call_name_parse(const char *text, struct call_name *name);
/*
 * The words choose among the calls that pass the query; the slowest and the median are whole calls, if there
 * are any. -ENOENT if there is no such call.
 */
int call_name_find(struct reader *reader, const struct query *query, const struct call_name *name,
		   bool is_syscall, struct call_record *record, struct error *error);
/* Likewise, and lists all calls of that name that pass. call_list_done() is needed after a failure too. */
int call_name_find_among(struct reader *reader, const struct query *query, const struct call_name *name,
			 bool is_syscall, struct call_record *record, struct call_list *list,
			 struct error *error);
/* Two calls of one name, in a single pass. */
int call_names_find(struct reader *reader, const struct query *query, const struct call_name names[static 2],
		    bool is_syscall, struct call_record records[static 2], struct error *error);
