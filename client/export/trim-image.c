/* Makes an object's image anew from the pages and symbols that were used. */
#include "client/export/trim-code.h"

/* The last is included. */
struct page_run {
	uint64_t first, last;
};

struct page_runs {
	struct page_run *items;
	size_t count;
};

static int compare_runs(const void *a, const void *b)
{
	return COMPARE(((const struct page_run *)a)->first, ((const struct page_run *)b)->first);
}

static void merge_runs(struct page_runs *runs)
{
	size_t kept = 0;

	qsort(runs->items, runs->count, sizeof(*runs->items), compare_runs);
	for (size_t i = 0; i < runs->count; i++) {
		struct page_run *last = kept ? &runs->items[kept - 1] : NULL;

		if (last && runs->items[i].first <= last->last + 1)
			last->last = MAX(last->last, runs->items[i].last);
		else
			runs->items[kept++] = runs->items[i];
	}
	runs->count = kept;
}

/* An image names only code that it holds, so a function's pages come with its name. */
static int add_symbols(struct object_builder *builder, const struct used_object *used, struct page_runs *runs)
{
	size_t count;
	const struct object_symbol *symbols = object_symbols(used->object, &count);
	int r = 0;

	for (size_t i = 0; i < count && r >= 0; i++) {
		const struct object_symbol *symbol = &symbols[i];

		if (!used->symbols[i])
			continue;
		runs->items[runs->count++] =
			(struct page_run){symbol->offset / CODE_PAGE_SIZE,
					  (symbol->offset + symbol->size - 1) / CODE_PAGE_SIZE};
		r = object_add_symbol(builder, symbol->offset, symbol->size,
				      object_symbol_name(used->object, symbol), RANK_GLOBAL);
	}
	return r;
}

static int add_code(struct object_builder *builder, struct object *object, const struct page_runs *runs)
{
	size_t count, run = 0;
	const struct object_extent *extent = object_extents(object, &count), *end = extent + count;

	while (extent < end && extent->kind == EXTENT_CODE && run < runs->count) {
		uint64_t run_end = saturating_add(runs->items[run].last * CODE_PAGE_SIZE, CODE_PAGE_SIZE);
		uint64_t from = MAX(extent->offset, runs->items[run].first * CODE_PAGE_SIZE);
		uint64_t until = MIN(extent->offset + extent->size, run_end);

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
		if (until == run_end)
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

int trim_image(const struct used_object *used, struct buffer *image)
{
	CLEANUP(object_builder_freep) struct object_builder *builder = NULL;
	const struct hashmap_entry *entry;
	size_t symbol_count;
	int r;

	object_symbols(used->object, &symbol_count);

	CLEANUP(freep) struct page_run *items = calloc(used->pages.count + symbol_count + 1, sizeof(*items));
	struct page_runs runs = {items, 0};

	if (!items)
		return -ENOMEM;
	for (size_t position = 0; (entry = hashmap_next(&used->pages, &position));)
		items[runs.count++] = (struct page_run){entry->key, entry->key};
	if ((r = object_builder_new(object_info(used->object), &builder)) < 0 ||
	    (r = add_symbols(builder, used, &runs)) < 0)
		return r;
	merge_runs(&runs);
	r = add_code(builder, used->object, &runs);
	if (r >= 0 && used->has_unnamed)
		r = add_function_table(builder, used->object);
	if (r >= 0)
		r = add_original_extents(builder, used->object);
	return r < 0 ? r : object_builder_finish(builder, image);
}
