/*
 * What perf's lost records may hide. Nothing tells whose they were, and no scan of /proc follows. So any
 * process may have called exec meanwhile, or put a library in the place of another.
 */
#pragma once

#include "lib/input/perf/code.h"
#include "lib/input/perf/queues.h"

/* Stands in the journal where a mapping can no longer be trusted. */
#define LOST_MAP_NAME "[lost-records]"

/* All zeros is an empty one. A CPU is -1 if it is not known. */
struct perf_losses {
	struct perf_loss {
		struct time_span span;
		int32_t cpu;
	} * items;
	size_t count, capacity;
	uint64_t records; /* as the rings counted them */

	/* Since Linux 6.0 each event counts them too, and perf writes those counts at its end. */
	uint64_t counted;
	struct hashmap sideband_cpus; /* where an event that reports tasks or code has lost some */
};

int perf_losses_add(struct perf_losses *losses, struct perf_loss loss, uint64_t records);
int perf_losses_add_count(struct perf_losses *losses, const struct perf_event_attr *attr, int32_t cpu,
			  uint64_t records);
/* After the last record: keeps the losses that may hide a change, sorted and merged. */
void perf_losses_finish(struct perf_losses *losses);
void perf_losses_done(struct perf_losses *losses);

/*
 * Appends to the journal the records that end each mapping and name at the first loss that it may not have
 * outlived. `code` is from perf_code_new(), and `layout` that of the queues' samples. Returns 0 or -ENOMEM.
 */
int perf_losses_apply(const struct perf_losses *losses, const struct perf_queues *queues,
		      const struct perf_layout *layout, const struct recording_input *code,
		      struct buffer *journal);
