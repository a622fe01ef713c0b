/*
 * What the recorder leaves in each ring's first page, past the kernel's header. Crash dumps keep that page,
 * so their reader learns there which ring it is, and all that the recorder knew about the recording.
 */
#pragma once

#include "common/format/journal/module-event.h"
#include "common/format/manifest.h"

#define RING_MARK_MAGIC "LBKRING"

enum { RING_MARK_VERSION = 1, RING_MARK_OFFSET = 1280, RING_MARK_PAGE = 4096, RING_MARK_ROOM = 2688 };

enum mark_role { MARK_TRACE, MARK_SAMPLES, MARK_SWITCHES, MARK_SIDEBAND, MARK_WAITS, MARK_ROLES };

/* Constant for the ring's life. */
struct ring_identity {
	uint64_t instance; /* the recorder's start on the perf clock, which its journal area has too */
	uint64_t started_at;
	uint64_t data_size, aux_size;
	uint64_t unsettled; /* the oldest bytes of a backward ring that writers may be in the middle of */
	uint32_t role;
	int32_t cpu;
};

struct ring_mark {
	char magic[8]; /* written last, and erased before the ring is freed */
	uint32_t version, description_size;
	struct ring_identity identity;
	/*
	 * Of a trace: the latest freeze, which the journal learns of only later. `until` is TIME_NEVER while
	 * it lasts. Of samples: when the counter was shared with others.
	 */
	uint64_t paused_from, paused_until;
	uint8_t description[RING_MARK_ROOM]; /* a zstd frame, whose checksum shows a torn one */
	/* When the event was running, and the hole_cause of its opening. The first release left zeros here.
	 */
	uint64_t opened_at;
	uint32_t opened_by, reserved;
};

_Static_assert(RING_MARK_OFFSET >= sizeof(struct perf_event_mmap_page) &&
		       RING_MARK_OFFSET + sizeof(struct ring_mark) <= RING_MARK_PAGE,
	       "the mark lies between the kernel's header and the end of the smallest page");

struct recorder_facts {
	uint64_t generation;  /* rises with each reload, and the highest holds */
	uint64_t wall_offset; /* from the perf clock to the epoch */
	uint32_t journal_id;  /* of its BPF array; 0 if it is on the heap */
	uint32_t sideband_rings, recorded_cpus;
	uint32_t sees_pokes;
	struct module_tracepoints tracepoints; /* zeros if they are not used */
};

/* Releases' dumps hold these as they are. A change takes a new version, and a reader that knows both. */
_Static_assert(sizeof(struct ring_identity) == 48 && offsetof(struct ring_mark, description) == 80 &&
		       sizeof(struct recorder_facts) == 80,
	       "the layout of version 1");

struct recorder_description {
	struct recorder_facts facts;
	char *cache;
	struct manifest manifest; /* with no trigger and no CPUs */
};

/* Returns the frame's size; -EFBIG if there is no room for it. */
int recorder_description_pack(const struct recorder_description *description,
			      uint8_t out[static RING_MARK_ROOM]);
int recorder_description_unpack(const struct ring_mark *mark, struct recorder_description *description);
void recorder_description_done(struct recorder_description *description);

static inline bool ring_mark_is_ours(const struct ring_mark *mark)
{
	return memcmp(mark->magic, RING_MARK_MAGIC, sizeof(mark->magic)) == 0;
}
