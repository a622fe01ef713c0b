/* Makes an object's image anew from the code and symbols that were used. */
#include "lib/export/trim/code.h"

static int compare_runs(const void *a, const void *b)
{
	return COMPARE(((const struct byte_run *)a)->start, ((const struct byte_run *)b)->start);
}

static void merge_runs(struct byte_runs *runs)
{
	size_t kept = 0;

	sort_if_needed(runs->items, runs->count, sizeof(*runs->items), compare_runs);
	for (size_t i = 0; i < runs->count; i++) {
		struct byte_run *last = kept ? &runs->items[kept - 1] : NULL;

		if (last && runs->items[i].start <= last->end)
			last->end = MAX(last->end, runs->items[i].end);
		else
			runs->items[kept++] = runs->items[i];
	}
	runs->count = kept;
}

int byte_runs_add(struct byte_runs *runs, struct byte_run run)
{
	if (runs->count == runs->capacity) {
		merge_runs(runs);
		if (ARRAY_RESERVE(runs->items, runs->capacity, 2 * runs->count + 1) < 0)
			return -ENOMEM;
	}
	runs->items[runs->count++] = run;
	return 0;
}

static int add_pages(struct byte_runs *runs, uint64_t first, uint64_t last)
{
	return byte_runs_add(runs, (struct byte_run){first * CODE_PAGE_SIZE,
						     saturating_add(last * CODE_PAGE_SIZE, CODE_PAGE_SIZE)});
}

static int add_symbols(struct object_builder *builder, struct used_object *used)
{
	size_t count;
	const struct object_symbol *symbols = object_symbols(used->object, &count);
	int r = 0;

	object_builder_name_absent_code(builder);
	for (size_t i = 0; i < count && r >= 0; i++) {
		const struct object_symbol *symbol = &symbols[i];

		if (!used->symbols[i])
			continue;
		r = object_add_symbol(builder, symbol->offset, symbol->size,
				      object_symbol_name(used->object, symbol), RANK_GLOBAL);
		if (r >= 0 && used->pages.count)
			r = add_pages(&used->ran, symbol->offset / CODE_PAGE_SIZE,
				      (symbol->offset + symbol->size - 1) / CODE_PAGE_SIZE);
	}
	return r;
}

static int add_code(struct object_builder *builder, struct object *object, const struct byte_runs *runs)
{
	size_t count, run = 0;
	const struct object_extent *extent = object_extents(object, &count), *end = extent + count;

	while (extent < end && extent->kind == EXTENT_CODE && run < runs->count) {
		uint64_t from = MAX(extent->offset, runs->items[run].start);
		uint64_t until = MIN(extent->offset + extent->size, runs->items[run].end);

		if (from < until) {
			const uint8_t *bytes = object_extent_bytes(object, extent);
			uint64_t skipped = from - extent->offset;
			int r = bytes ? object_add_extent(builder, EXTENT_CODE, from,
							  extent->address + skipped, bytes + skipped,
							  until - from)
				      : -EBADMSG;

			if (r < 0)
				return r;
		}
		if (until == runs->items[run].end)
			run++;
		else
			extent++;
	}
	return 0;
}

/* Where there are no symbols, this is what says where functions start. */
static int add_function_table(struct object_builder *builder, struct object *object)
{
	size_t count;
	const struct object_extent *extents = object_extents(object, &count);

	for (const struct object_extent *extent = extents; extent < extents + count; extent++) {
		if (extent->kind != EXTENT_EH_FRAME_HDR)
			continue;

		const uint8_t *bytes = object_extent_bytes(object, extent);

		return bytes ? object_add_extent(builder, EXTENT_EH_FRAME_HDR, extent->offset,
						 extent->address, bytes, extent->size)
			     : -EBADMSG;
	}
	return 0;
}

/* By these a debug file is told to be this object's. */
static int add_original_extents(struct object_builder *builder, struct object *object)
{
	size_t count;
	const struct object_extent *extents = object_original_extents(object, &count);

	return object_add_extent(builder, EXTENT_ORIGINAL, 0, 0, extents, count * sizeof(*extents));
}

int trim_image(struct used_object *used, struct buffer *image)
{
	CLEANUP(object_builder_freep) struct object_builder *builder = NULL;
	const struct hashmap_entry *entry;
	int r = object_builder_new(object_info(used->object), &builder);

	for (size_t position = 0; r >= 0 && (entry = hashmap_next(&used->pages, &position));)
		r = add_pages(&used->ran, entry->key, entry->key);
	if (r < 0 || (r = add_symbols(builder, used)) < 0)
		return r;
	merge_runs(&used->ran);
	r = add_code(builder, used->object, &used->ran);
	if (r >= 0 && used->has_unnamed)
		r = add_function_table(builder, used->object);
	if (r >= 0)
		r = add_original_extents(builder, used->object);
	return r < 0 ? r : object_builder_finish(builder, image);
}
