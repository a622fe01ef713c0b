/* What a perf.data file says about itself: its events, its machine, and the build ids of its binaries. */
#pragma once

#include "common/base/error.h"
#include "common/base/hashmap.h"
#include "common/format/perf-record.h"

enum { PERF_EVENTS_MAX = 4096, PERF_IDS_MAX = 1 << 22, PERF_BUILD_ID_SIZE = 20 };

struct perf_event {
	struct perf_event_attr attr; /* fields that the file lacks are 0 */
	struct perf_layout layout;
};

/* Padded with zeros, since old files do not state the size. All zeros is none. */
struct perf_build_id {
	uint8_t bytes[PERF_BUILD_ID_SIZE];
};

struct perf_binary {
	char *path;
	struct perf_build_id build_id;
};

/* All zeros is an empty one. Strings are NULL where the file has none. */
struct perf_header {
	struct perf_event *events;
	size_t event_count, event_capacity;
	bool layouts_differ;
	struct hashmap ids;
	bool follows_tasks; /* some event was opened for a task, and not for a whole CPU */

	char *host, *release, *version, *architecture, *cpuid;
	uint32_t cpu_count;
	uint64_t wall_time, clock_time; /* one instant on both clocks; 0 if not known */
	struct perf_binary *binaries;
	size_t binary_count, binary_capacity;
};

/* These return 0, -EBADMSG, -EFBIG past a limit, or -ENOMEM. Their input may be unaligned. */
int perf_header_add_event(struct perf_header *header, const void *attr, size_t attr_size, const void *ids,
			  size_t id_count);
int perf_header_add_id_index(struct perf_header *header, const uint8_t *body, size_t size);
int perf_header_add_build_ids(struct perf_header *header, const uint8_t *records, size_t size);
bool perf_feature_is_used(uint64_t feature);
int perf_header_add_feature(struct perf_header *header, uint64_t feature, const uint8_t *data, size_t size);

/*
 * The event whose layout a kernel record has, or NULL if that cannot be told. *cpu is the CPU that the event
 * was opened on, or -1.
 */
const struct perf_event *perf_header_find_event(const struct perf_header *header,
						const struct perf_event_header *record, int32_t *cpu);
void perf_header_done(struct perf_header *header);

static inline bool perf_build_id_is_set(const struct perf_build_id *id)
{
	return memcmp(id, &(struct perf_build_id){0}, sizeof(*id)) != 0;
}

static inline struct perf_build_id perf_build_id_of(const void *bytes, size_t size)
{
	struct perf_build_id id = {0};

	memcpy(id.bytes, bytes, MIN(size, sizeof(id.bytes)));
	return id;
}
