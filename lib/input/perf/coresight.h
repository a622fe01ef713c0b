/* CoreSight in perf.data: the trace units, and the bytes that each AUX record describes. */
#pragma once

#include "lib/input/perf/queues.h"

/* All zeros is an empty one. */
struct perf_coresight {
	struct trace_unit *units;
	size_t unit_count, unit_capacity;
	struct sink_stop *stops;
	size_t stop_count, stop_capacity;
	struct tsc_conversion clock;
	uint32_t pmu_type;
	bool per_thread, unknown_units;
};

/* Each returns 0, -EBADMSG or -ENOMEM. */
int perf_coresight_add_info(struct perf_coresight *coresight, const struct perf_event_header *record);
int perf_coresight_add_clock(struct perf_coresight *coresight, const struct perf_event_header *record);
/* PERF_RECORD_AUX or PERF_RECORD_AUX_OUTPUT_HW_ID */
int perf_coresight_add_event(struct perf_coresight *coresight, const struct perf_event_header *record,
			     const struct perf_origin *origin);

/* Gives each queue its trace and the records that describe it, and the manifest the units. */
int perf_coresight_join(struct perf_coresight *coresight, struct perf_header *header,
			struct perf_queues *queues, struct manifest *manifest);
void perf_coresight_done(struct perf_coresight *coresight);
