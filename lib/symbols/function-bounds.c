#include "lib/symbols/function-bounds.h"

#include <dwarf.h>

/* The one form that linkers write. */
struct header {
	uint8_t version, frames_encoding, count_encoding, table_encoding;
	int32_t frames;
	uint32_t count;
};

struct entry {
	int32_t start, frame; /* from the header */
};

static const struct object_extent *find_table(const struct object *object)
{
	size_t count;
	const struct object_extent *extents = object_extents(object, &count);

	while (count-- > 0 && extents[count].kind != EXTENT_CODE)
		if (extents[count].kind == EXTENT_EH_FRAME_HDR &&
		    extents[count].size >= sizeof(struct header))
			return &extents[count];
	return NULL;
}

bool function_start(struct object *object, uint64_t offset, uint64_t *start)
{
	const struct object_extent *code = object_code_extent(object, offset), *table = find_table(object);
	const uint8_t *bytes = code && table ? object_extent_bytes(object, table) : NULL;
	struct header header;

	if (!bytes)
		return false;
	memcpy(&header, bytes, sizeof(header));
	if (header.version != 1 || (header.frames_encoding & 7) != DW_EH_PE_udata4 ||
	    header.count_encoding != DW_EH_PE_udata4 ||
	    header.table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
	    header.count > (table->size - sizeof(header)) / sizeof(struct entry))
		return false;

	uint64_t address = code->address + (offset - code->offset), best = 0;
	bool found = false;

	for (size_t low = 0, high = header.count; low < high;) {
		size_t middle = low + (high - low) / 2;
		struct entry entry;

		memcpy(&entry, bytes + sizeof(header) + middle * sizeof(entry), sizeof(entry));
		if (table->address + (uint64_t)(int64_t)entry.start > address) {
			high = middle;
			continue;
		}
		best = table->address + (uint64_t)(int64_t)entry.start;
		found = true;
		low = middle + 1;
	}
	if (!found || best < code->address)
		return false;
	*start = code->offset + (best - code->address);
	return true;
}
