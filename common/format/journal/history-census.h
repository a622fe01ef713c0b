/* Which threads and processes are alive at a time. */
#pragma once

#include "common/format/journal/history-internal.h"

/* A thread runs kernel code for a while after its exit record. */
#define EXIT_GRACE NSEC_PER_SEC

/* Pids from here on are beyond the kernel's limit. Compaction gives them to address spaces that have ended.
 */
enum { FIRST_STAND_IN_PID = 1 << 30 };

struct census_thread {
	const struct journal_task *record; /* the last that named it, else its exit */
	struct census_process *process;
	uint64_t ended;
};

struct census {
	const struct history *history;
	uint64_t time;
	struct hashmap threads, processes;
	struct census_process *all_processes;
};

/* Counts the records of a span, and takes the census at its end. Call census_done() even if it fails. */
int census_take(struct census *census, const struct history *history, struct time_span span);
void census_done(struct census *census);

bool census_process_lives(const struct census *census, int32_t pid);
/* The thread, if this is its `record` and it is alive or leads a process that is; else NULL. */
const struct census_thread *census_thread_of(const struct census *census, const struct journal_task *record);
