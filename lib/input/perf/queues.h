/*
 * The records of a perf.data file, sorted into queues, as perf calls them, which become the recording's
 * CPUs. Events differ in their
 * layouts, so each record is written anew in the one layout that its stream has.
 */
#pragma once

#include "lib/input/perf/trace.h"
#include "lib/model/recording.h"

/* A CPU; or, if cpu is -1, a thread with a trace of its own; or, if tid is -1 too, whatever names no CPU. */
struct perf_queue {
	int32_t cpu, tid;
	struct buffer samples, events;
	uint64_t sampled_at, switched_at; /* last */
	struct queue_switch *switches;
	size_t switch_count, switch_capacity;
	struct perf_ring ring;
	struct perf_trace trace;
};

/* All zeros is an empty one. */
struct perf_queues {
	struct perf_queue **all;
	size_t count, capacity;
	struct hashmap by_key;
	uint64_t user_registers; /* which of them the samples keep, with their stack; 0 for none */
};

/* Makes the queue if it is new. -EBADMSG for a CPU or a count of queues that no machine has. */
int perf_queues_get(struct perf_queues *queues, int32_t cpu, int32_t tid, struct perf_queue **queue);
/* NULL if there is none yet. */
struct perf_queue *perf_queues_find(const struct perf_queues *queues, int32_t cpu, int32_t tid);
/* CPUs first, in ascending order. */
void perf_queues_sort(struct perf_queues *queues);
void perf_queues_done(struct perf_queues *queues);

void perf_queues_set_layouts(const struct perf_queues *queues, struct manifest *manifest);
int perf_queue_add_sample(const struct perf_queues *queues, struct perf_queue *queue,
			  const struct perf_sample *sample);
/* A SWITCH, SWITCH_CPU_WIDE or LOST record. */
int perf_queue_add_switch(struct perf_queue *queue, const struct perf_event_header *record,
			  const struct perf_origin *origin);
/* Appends to an events stream the record that says that a task was traced. */
int perf_events_add_sighting(struct buffer *events, const struct perf_origin *origin);
int perf_events_add_aux(struct buffer *events, const struct perf_origin *origin, uint64_t offset,
			uint64_t size, uint64_t flags);

/* Hands the streams over, and describes them in info. On failure the caller frees those that are set. */
int perf_queue_take_streams(struct perf_queue *queue, struct cpu_info *info,
			    struct blob *streams[static STREAM_KINDS]);
