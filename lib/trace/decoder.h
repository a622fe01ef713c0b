/* What each format offers to the rest of this folder: above all a CPU's flow, in numbered chunks. */
#pragma once

#include "lib/trace/flow.h"
#include "lib/trace/format.h"

/* Where the flow stood at the end of a chunk, so that the next can be joined to it. */
struct flow_state {
	bool flowing;        /* between a FLOW_BEGIN and the next FLOW_END or FLOW_GAP */
	struct gap gap;      /* the one it is in, if any */
	size_t switch_index; /* of the task that runs */
};

/* A chunk starts as if nothing came before it: with FLOW_TASK, and then FLOW_BEGIN or FLOW_GAP if it can. */
struct flow_chunk {
	struct flow_event *events;
	size_t count, capacity;
	size_t opening;            /* how many events only restate where the flow stood at its start */
	size_t first_switch_index; /* of its opening FLOW_TASK */
	struct flow_state end;
	bool synced;  /* it holds a point to decode from; if not, it says nothing about the state */
	bool skipped; /* it lies before flow_options.from, so nothing that the next restates is known yet */
	bool last;
	bool outlined; /* set beforehand: the decoder may already leave out what flow_chunk_outline() will */
	struct flow_totals totals; /* first_sync counts from the start of the trace */
};

/* Returns the new event, zeroed but for these two, or NULL if memory ran out. */
struct flow_event *flow_chunk_add(struct flow_chunk *chunk, enum flow_kind kind, uint64_t time);

struct decoder {
	const struct decoder_ops *ops;
};

struct decoder_ops {
	/*
	 * NULL if a CPU's chunks must be decoded in order, by one thread, until one is the last. Chunk 0 then
	 * starts again.
	 */
	size_t (*count_chunks)(struct decoder *decoder, size_t cpu_index);
	/* Fills an empty chunk. Each calling thread has its own number, below the options' count. */
	int (*decode)(struct decoder *decoder, unsigned thread, size_t cpu_index, size_t chunk_index,
		      struct flow_chunk *chunk);
	void (*free)(struct decoder *decoder);
};

/* Leaves the result alone if the recording has no trace. */
int decoder_new(struct recording *recording, const struct flow_options *options, struct decoder **result,
		struct error *error);

/* One format of trace. format.h says what each function does, and any may be NULL. */
struct format_ops {
	int (*load_library)(struct error *error);
	int (*load_disassembler)(struct error *error);
	int (*prepare)(struct recording *recording);
	uint64_t (*start_time)(struct recording *recording, const struct recording_cpu *cpu);
	int (*decoder_new)(struct recording *recording, const struct flow_options *options,
			   struct decoder **result, struct error *error);
	int (*list_packets)(const struct recording *recording, const struct recording_cpu *cpu,
			    const struct packet_visitor *visitor);
	bool dates_late;
};

extern const struct format_ops pt_format, coresight_format;
