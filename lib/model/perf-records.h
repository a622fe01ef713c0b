/* Writes records as the kernel's perf rings hold them. */
#pragma once

#include "lib/model/recording.h"

/* What follows the body of each. */
#define RECORD_TRAILER_FIELDS (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

/* A failure sticks, so that one check at the end is enough. */
struct record_writer {
	struct buffer *out;
	uint64_t id; /* of the event that the records come from */
	size_t start;
	int result;
};

struct record_origin {
	struct task_id task;
	uint64_t time;
	int cpu;
};

void record_begin(struct record_writer *writer, uint32_t type, uint16_t misc);
void record_put(struct record_writer *writer, const void *bytes, size_t size);
void record_put_u32(struct record_writer *writer, uint32_t value);
void record_put_u64(struct record_writer *writer, uint64_t value);
void record_put_text(struct record_writer *writer, const char *text);
/* Pads the record, and adds the trailer if there is an origin. */
void record_end(struct record_writer *writer, const struct record_origin *origin);

/* The record that says who ran when tracing began. */
void record_trace_start(struct record_writer *writer, const struct record_origin *origin);
/* Both records of a switch. */
void record_switch(struct record_writer *writer, int cpu, struct task_id previous,
		   const struct task_switch *change);
/* With the chain as it is now, and no registers or stack bytes. */
#define RECORD_SAMPLE_FIELDS                                                                                 \
	(RECORD_TRAILER_FIELDS | PERF_SAMPLE_IP | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN)
void record_sample(struct record_writer *writer, uint64_t id, int cpu, const struct perf_sample *sample);
