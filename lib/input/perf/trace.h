/* Intel PT in perf.data: how it was set up, and the pieces of one AUX ring joined into a trace. */
#pragma once

#include "common/base/blob.h"
#include "common/format/manifest.h"
#include "lib/input/perf/file.h"

#define PERF_TRACE_MAX (4 * GIB)

enum perf_trace_type { PERF_TRACE_NONE, PERF_TRACE_INTEL_PT, PERF_TRACE_BTS, PERF_TRACE_CORESIGHT };

struct perf_trace_setup {
	uint32_t type;
	uint64_t words[17]; /* of Intel PT; 0 where an old perf wrote fewer */
	char filter[512];
};

/* From an AUXTRACE_INFO record. Returns 0 or -EBADMSG. */
int perf_trace_setup_parse(const struct perf_event_header *record, struct perf_trace_setup *setup);
bool perf_trace_is_per_thread(const struct perf_trace_setup *setup);
/* Fills in `pt`, `tsc` but for its reference, and what was traced. -EBADMSG if no event is the trace's. */
int perf_trace_describe(const struct perf_trace_setup *setup, const struct perf_header *header,
			struct manifest *manifest);

/* All zeros is an empty one. */
struct perf_ring {
	struct perf_aux_piece *pieces;
	size_t piece_count, piece_capacity;
	uint64_t *losses; /* the offsets at which the kernel found the ring full */
	size_t loss_count, loss_capacity;
	uint64_t size; /* of a ring that overwrites itself; 0 if not known */
};

int perf_ring_add_piece(struct perf_ring *ring, const struct perf_aux_piece *piece);
/* Takes note of a PERF_RECORD_AUX. */
int perf_ring_add_record(struct perf_ring *ring, const struct perf_event_header *record);
void perf_ring_done(struct perf_ring *ring);

struct perf_trace {
	struct buffer bytes;
	struct blob *mapped; /* if the file has the trace in one piece; `bytes` then only borrows from this */
	uint64_t *breaks;    /* as in struct recording_cpu */
	size_t break_count, break_capacity;
	bool wrapped;
	uint64_t read_at; /* of snapshots: when perf took the last one; else 0 */
};

/* Fills an empty trace. No byte of the ring is in it twice. -EFBIG past PERF_TRACE_MAX. */
int perf_trace_join(struct perf_ring *ring, const struct perf_trace_setup *setup,
		    const struct manifest *manifest, struct perf_trace *trace);
void perf_trace_done(struct perf_trace *trace);
