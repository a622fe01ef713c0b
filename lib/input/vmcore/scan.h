/* Where in a crash dump a recorder's rings and journal lie. */
#pragma once

#include "common/format/ring-mark.h"
#include "lib/input/vmcore/kernel.h"

struct found_ring {
	struct ring_identity identity;
	uint64_t paused_from, paused_until;
	uint64_t opened_at;
	enum hole_cause opened_by;
	uint64_t user_page;
	uint64_t data_pages, aux_pages; /* the kernel's arrays of the pages' addresses; 0 if not found */
};

struct found_recorder {
	uint64_t instance;
	struct recorder_description description; /* `cache` is NULL if none could be read */
	struct found_ring *rings;
	size_t ring_count, ring_capacity;
	uint64_t journal; /* the address of its area; 0 if not found */
	bool listed;      /* the kernel's lists led to it, so it was running */
};

/* All zeros is an empty list. */
struct vmcore_scan {
	struct found_recorder *recorders;
	size_t count, capacity;
	uint32_t foreign_version; /* of a mark that this release cannot read */
};

/* By the kernel's lists of events and of BPF maps. Fails, with what it found, if any cannot be followed. */
int vmcore_scan_walk(const struct kernel *kernel, struct vmcore_scan *scan, struct error *error);
/* Reads every page of the dump twice, and needs neither symbols nor BTF. Adds what is not known yet. */
int vmcore_scan_search(const struct kernel *kernel, struct vmcore_scan *scan);
void vmcore_scan_done(struct vmcore_scan *scan);

/* For both. Returns 1 and the ring, which lasts until the next call, if the page has our mark; else 0. */
int vmcore_scan_add_ring(struct vmcore_scan *scan, struct vmcore *core, uint64_t user_page,
			 struct found_ring **ring);
/* Gives the journal area at this address, if it is one, to its recorder. */
void vmcore_scan_add_journal(struct vmcore_scan *scan, struct vmcore *core, uint64_t address);

/* NULL if it has none such. */
const struct found_ring *found_ring_of(const struct found_recorder *recorder, enum mark_role role, int cpu);

/* A ring's bytes as they lie, and which of its pages the dump has. All zeros is an empty one. */
struct ring_image {
	struct perf_event_mmap_page header;
	uint8_t *bytes; /* zeros in a missing page */
	bool *present;
	size_t size, page_size, missing;
};

int ring_image_read(struct vmcore *core, const struct found_ring *ring, bool aux, struct ring_image *image);
/* How many bytes from this offset on, around the ring, are there before the first that is missing. */
size_t ring_image_run(const struct ring_image *image, size_t offset);
/* Appends so many bytes from this offset on, around the ring. */
int ring_image_append(const struct ring_image *image, size_t offset, size_t size, struct buffer *out);
void ring_image_done(struct ring_image *image);
