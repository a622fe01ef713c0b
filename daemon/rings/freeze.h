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
	/*
	 * When the trace may have been off; until is 0 if it was not. late_pause is that of an earlier round,
	 * which the CPU answered only after it had been given up.
	 */
	struct time_span pause, late_pause;
};

struct freezer;

/* Borrows the open sets; those of the trace and the waits may be NULL. A CPU has answer_timeout ns to stop or
 * start. */
int freezer_new(struct ring_set *const sets[ROLES], uint64_t answer_timeout, struct freezer **freezer);
/* Starts a round, and returns at once. */
void freezer_begin(struct freezer *freezer);
/* Then, if the caller likes: it is running already, while the threads must first be woken. */
void freezer_stop_own_cpu(struct freezer *freezer);
/* Waits for its end. There is a result for each CPU, valid like the copies until the next round. */
const struct freeze_result *freezer_finish(struct freezer *freezer);
/* index counts the sets' CPUs. */
enum cpu_state freezer_cpu_state(struct freezer *freezer, size_t index);
/* Between rounds only. -EBUSY, with nothing changed, while a thread still waits for a CPU. */
int freezer_destroy(struct freezer *freezer);
