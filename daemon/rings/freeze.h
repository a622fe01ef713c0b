/*
 * Stops every CPU's trace side by side, copies all rings, and starts the trace again. Threads that already
 * wait do it, because a busy CPU laps its ring in milliseconds. Thread-safe, with one round at a time.
 */
#pragma once

#include "common/format/journal/history.h"
#include "daemon/rings/ring-set.h"

enum cpu_state { CPU_RECORDING, CPU_UNRESPONSIVE, CPU_STOPPED };

struct freeze_result {
	bool unfrozen;
	uint64_t frozen_at, resumed_at; /* 0 if it did not happen */
	struct ring_copy
		copies[STREAM_KINDS]; /* as ring_set_copy() sets them; zeros where there is no ring */
	int status;                   /* why some are missing */
};

/* Called on the freezer's threads, with none of its locks held. */
struct freeze_listener {
	/* The trace may have been off for this time. No round finishes before this has returned. */
	void (*paused)(void *context, int cpu, struct time_span span);
	/* There is a result for each CPU, valid until the next round. Its spares are the listener's now. */
	void (*finished)(void *context, const struct freeze_result *results);
	void *context;
};

/* What the thread that begins a round does itself. It is running already, while others must be woken. */
enum freeze_help {
	HELP_NONE,
	HELP_OWN_CPU,
	HELP_ALL_CPUS, /* so it may wait for ever for one that is stuck, but only one such thread at a time
			  does */
};

struct freezer;

/*
 * Borrows the open sets; those of the trace and the waits may be NULL. A CPU has answer_timeout ns to stop or
 * start.
 */
int freezer_new(struct ring_set *const sets[ROLES], uint64_t answer_timeout, struct freezer **freezer);
/* Borrows the listener, which a round and a restart need. With NULL, it waits for the last one's paused(). */
void freezer_listen(struct freezer *freezer, const struct freeze_listener *listener);

/*
 * Starts a round, and makes no system call. With `spare`, the copies of an earlier round stay as they are.
 * Pass what it returns to freezer_help(), with no lock held.
 */
enum freeze_help freezer_begin(struct freezer *freezer, bool spare, enum freeze_help offered);
void freezer_help(struct freezer *freezer, enum freeze_help help);

/*
 * An event has stopped the CPU's trace then (trace-stop.h). Until an enable begins after that, the CPU has
 * ten times as long to answer. With `restart`, it gets that enable without waiting for a round.
 */
void freezer_note_stop(struct freezer *freezer, int cpu, uint64_t time, bool restart);
enum cpu_state freezer_cpu_state(struct freezer *freezer, int cpu);
/* Between rounds only; it finishes the restarts. -EBUSY, with nothing changed, if a CPU does not answer. */
int freezer_destroy(struct freezer *freezer);
