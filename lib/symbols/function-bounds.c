#include "lib/symbols/function-bounds.h"

#include "common/base/search.h"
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

static uint64_t entry_start(const struct object_extent *table, const uint8_t *bytes, size_t index)
{
	struct entry entry;

	memcpy(&entry, bytes + sizeof(struct header) + index * sizeof(entry), sizeof(entry));
	return table->address + (uint64_t)(int64_t)entry.start;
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

	uint64_t address = code->address + (offset - code->offset);
	size_t after = PARTITION_POINT(i, header.count, entry_start(table, bytes, i) <= address);
	uint64_t best = after ? entry_start(table, bytes, after - 1) : 0;

	if (!after || best < code->address)
		return false;
	*start = code->offset + (best - code->address);
	return true;
}
