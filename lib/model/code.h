/* The code of a recording, by process, address and time. Thread-safe. */
#pragma once

#include "lib/model/gap.h"
#include "lib/model/recording.h"

struct code_region {
	struct region region;
	struct object *object; /* NULL if the recording has no image of the mapping */
	uint64_t bias;         /* an address, less its offset in the object */
	/* Why its bytes must not be walked. GAP_NONE does not promise that code_read() finds any. */
	enum gap_cause cause;
};

static inline bool code_region_holds(const struct code_region *code, uint64_t address, uint64_t time)
{
	const struct region *r = &code->region;

	return address >= r->start && address < r->end && time >= r->span.from && time < r->span.until;
}

static inline bool is_kernel_address(const struct recording *recording, uint64_t address)
{
	return address >= recording->manifest.kernel_start;
}

/* Whether it is where the kernel single-steps the instructions that uprobes replaced. It may be NULL. */
static inline bool mapping_is_probe_slots(const struct mapping *mapping)
{
	return mapping && mapping->map->kind == MAP_KIND_SPECIAL && streq(mapping->map->name, "[uprobes]");
}

/* pid is ignored for a kernel address. Mappings of one image share one object. */
void code_find(struct recording *recording, int32_t pid, uint64_t address, uint64_t time,
	       struct code_region *code);

/* The same for flow: where that is dated late and nothing is mapped any more, what was there last. */
void code_find_for_flow(struct recording *recording, int32_t pid, uint64_t address, uint64_t time,
			struct code_region *code);

/* A mapping's image, or NULL. */
struct object *code_object(struct recording *recording, const struct mapping *mapping);

enum { CODE_READ_MAX = 64 };

/*
 * Copies up to size bytes, as they were at `time`, and never past the region. Returns how many are known,
 * which may be 0, or -EBADMSG. If span is given it is set to when these bytes were the same: all of time
 * unless a poke touches them.
 */
int code_read(const struct recording *recording, const struct code_region *code, uint64_t address,
	      uint64_t time, uint8_t *bytes, size_t size, struct time_span *span);

/* The opened images, which a recording owns. */
int object_table_new(struct object_table **table);
void object_table_free(struct object_table *table);
