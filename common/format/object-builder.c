#include <assert.h>

#include "common/format/archive/archive.h"
#include "common/format/object-format.h"

enum { EXTENT_ALIGNMENT = 16 };

struct pending_extent {
	struct object_extent extent;
	const void *bytes;
	size_t order;
};

struct candidate {
	uint64_t offset;
	uint32_t size;
	uint32_t name; /* in the builder's names; empty for a boundary */
	enum symbol_rank rank;
};

struct object_builder {
	struct object_info info;
	struct pending_extent *extents;
	size_t extent_count, extent_capacity, code_count;
	struct candidate *symbols;
	size_t symbol_count, symbol_capacity;
	struct buffer names;
	const char *borrowed_names; /* if set, in place of those */
	bool names_absent_code;
};

int object_builder_new(const struct object_info *info, struct object_builder **builder)
{
	struct object_builder *made;

	if (info->build_id_size > BUILD_ID_MAX)
		return -EINVAL;
	if (!(made = calloc(1, sizeof(*made))))
		return -ENOMEM;
	made->info = *info;
	memset(made->info.build_id + info->build_id_size, 0, BUILD_ID_MAX - info->build_id_size);
	*builder = made;
	return 0;
}

int object_add_extent(struct object_builder *builder, enum extent_kind kind, uint64_t offset,
		      uint64_t address, const void *bytes, uint64_t size)
{
	if (!size)
		return 0;
	if (kind < EXTENT_CODE || !range_fits(offset, size, UINT64_MAX))
		return -EINVAL;
	if (size > OBJECT_IMAGE_MAX || builder->extent_count >= OBJECT_EXTENTS_MAX)
		return -EFBIG;
	if (ARRAY_RESERVE(builder->extents, builder->extent_capacity, builder->extent_count + 1) < 0)
		return -ENOMEM;
	builder->extents[builder->extent_count] = (struct pending_extent){
		.extent = {.offset = offset, .size = size, .address = address, .kind = kind},
		.bytes = bytes,
		.order = builder->extent_count,
	};
	builder->extent_count++;
	builder->code_count += kind == EXTENT_CODE;
	return 0;
}

int object_add_symbol(struct object_builder *builder, uint64_t offset, uint64_t size, const char *name,
		      enum symbol_rank rank)
{
	size_t length = strnlen(name, SYMBOL_NAME_MAX);
	size_t position =
		builder->borrowed_names ? (size_t)(name - builder->borrowed_names) : builder->names.size;

	assert(!builder->borrowed_names || (name >= builder->borrowed_names && !name[length]));
	if (position + length >= UINT32_MAX)
		return -EFBIG;
	if (ARRAY_RESERVE(builder->symbols, builder->symbol_capacity, builder->symbol_count + 1) < 0)
		return -ENOMEM;
	if (!builder->borrowed_names) {
		if (buffer_append(&builder->names, NULL, length + 1) < 0)
			return -ENOMEM;
		memcpy(builder->names.data + position, name, length);
	}
	builder->symbols[builder->symbol_count++] = (struct candidate){
		.offset = offset,
		.size = length ? MIN(size, MIN(UINT32_MAX, UINT64_MAX - offset)) : 0,
		.name = position,
		.rank = length ? rank : RANK_MARKER,
	};
	return 0;
}

int object_builder_borrow_names(struct object_builder *builder, const char *text, size_t count)
{
	assert(!builder->symbol_count);
	builder->borrowed_names = text;
	return ARRAY_RESERVE(builder->symbols, builder->symbol_capacity, count);
}

void object_builder_name_absent_code(struct object_builder *builder)
{
	builder->names_absent_code = true;
}

int object_add_boundary(struct object_builder *builder, uint64_t offset)
{
	return object_add_symbol(builder, offset, 0, "", RANK_MARKER);
}

static int compare_extents(const void *a, const void *b)
{
	const struct pending_extent *x = a, *y = b;

	if (x->extent.kind != y->extent.kind)
		return COMPARE(x->extent.kind, y->extent.kind);
	if (x->extent.offset != y->extent.offset)
		return COMPARE(x->extent.offset, y->extent.offset);
	return COMPARE(x->order, y->order);
}

static uint64_t extent_end(const struct object_builder *builder, size_t index)
{
	return builder->extents[index].extent.offset + builder->extents[index].extent.size;
}

static int sort_extents(struct object_builder *builder)
{
	if (builder->extent_count)
		qsort(builder->extents, builder->extent_count, sizeof(*builder->extents), compare_extents);
	for (size_t i = 1; i < builder->code_count; i++)
		if (builder->extents[i].extent.offset < extent_end(builder, i - 1))
			return -EINVAL;
	return 0;
}

/* The name that a person would use comes first: "write" before "__write", "free" before "cfree". */
static int compare_aliases(const char *a, const char *b)
{
	size_t a_underscores = strspn(a, "_"), b_underscores = strspn(b, "_");
	size_t a_length = strlen(a), b_length = strlen(b);

	if (!a_length || !b_length)
		return COMPARE(b_length, a_length);
	if (a_underscores != b_underscores)
		return COMPARE(a_underscores, b_underscores);
	return a_length != b_length ? COMPARE(a_length, b_length) : strcmp(a, b);
}

static int compare_offsets(const void *a, const void *b)
{
	return COMPARE(((const struct candidate *)a)->offset, ((const struct candidate *)b)->offset);
}

static const char *name_of(const struct object_builder *builder, const struct candidate *symbol)
{
	return (builder->borrowed_names ?: (const char *)builder->names.data) + symbol->name;
}

/* Of two at one offset. */
static int compare_candidates(const void *a, const void *b, void *builder)
{
	const struct candidate *x = a, *y = b;
	int order;

	if (x->rank != y->rank)
		return COMPARE(y->rank, x->rank);
	if (!x->size != !y->size)
		return x->size ? -1 : 1;
	order = compare_aliases(name_of(builder, x), name_of(builder, y));
	return order ? order : COMPARE(y->size, x->size);
}

/* Whether a symbol that starts inside a sized one takes over from it. */
static bool takes_over(const struct candidate *inner, const struct candidate *outer)
{
	if (outer->rank <= RANK_LABEL && inner->rank > outer->rank)
		return true;
	/* A second entry point. One that ends earlier would leave the rest of the function without a name. */
	return inner->rank > RANK_LABEL && inner->offset + inner->size >= outer->offset + outer->size;
}

/* Leaves one symbol for each place, and none that overlap. */
static void choose_symbols(struct object_builder *builder)
{
	struct candidate *symbols = builder->symbols;
	size_t kept = 0;

	sort_if_needed(symbols, builder->symbol_count, sizeof(*symbols), compare_offsets);
	for (size_t i = 0; i < builder->symbol_count;) {
		size_t aliases = 1;

		while (i + aliases < builder->symbol_count &&
		       symbols[i + aliases].offset == symbols[i].offset)
			aliases++;
		if (aliases > 1)
			qsort_r(symbols + i, aliases, sizeof(*symbols), compare_candidates, builder);

		struct candidate best = symbols[i], *last = kept ? &symbols[kept - 1] : NULL;

		for (; i < builder->symbol_count && symbols[i].offset == best.offset; i++)
			if (!best.size)
				best.size = symbols[i].size;
		if (last && best.offset - last->offset < last->size) {
			if (!takes_over(&best, last))
				continue;
			last->size = best.offset - last->offset;
		}
		symbols[kept++] = best;
	}
	builder->symbol_count = kept;
}

/* Steps through the code in order of offset. */
struct code_cursor {
	size_t extent;
	size_t run_last; /* the last extent that follows it without a hole */
};

/* Where a symbol ends; at its start if it names nothing. next is the following symbol, or NULL. */
static uint64_t symbol_end(const struct object_builder *builder, struct code_cursor *at,
			   const struct candidate *symbol, const struct candidate *next)
{
	if (!builder->code_count || builder->names_absent_code) {
		if (symbol->size || !next || symbol->rank == RANK_MARKER)
			return symbol->offset + symbol->size;
		return next->offset;
	}
	while (at->extent < builder->code_count && extent_end(builder, at->extent) <= symbol->offset)
		at->extent++;
	if (at->extent == builder->code_count || symbol->offset < builder->extents[at->extent].extent.offset)
		return symbol->offset;
	if (!symbol->size)
		return MIN(extent_end(builder, at->extent), next ? next->offset : UINT64_MAX);
	at->run_last = MAX(at->run_last, at->extent);
	while (at->run_last + 1 < builder->code_count &&
	       builder->extents[at->run_last + 1].extent.offset == extent_end(builder, at->run_last))
		at->run_last++;
	return MIN(symbol->offset + symbol->size, extent_end(builder, at->run_last));
}

/* Gives each symbol its final size, and drops those that name no code. Returns the size of their names. */
static size_t size_symbols(struct object_builder *builder)
{
	struct code_cursor cursor = {0};
	size_t kept = 0, strings_size = 0;

	for (size_t i = 0; i < builder->symbol_count; i++) {
		struct candidate symbol = builder->symbols[i];
		const struct candidate *next =
			i + 1 < builder->symbol_count ? &builder->symbols[i + 1] : NULL;
		uint64_t size = symbol_end(builder, &cursor, &symbol, next) - symbol.offset;

		if (!size || !*name_of(builder, &symbol))
			continue;
		symbol.size = MIN(size, UINT32_MAX);
		strings_size += strlen(name_of(builder, &symbol)) + 1;
		builder->symbols[kept++] = symbol;
	}
	builder->symbol_count = kept;
	return strings_size;
}

static void write_tables(const struct object_builder *builder, const struct object_header *header,
			 uint8_t *image)
{
	struct object_extent *extents = (void *)(image + sizeof(*header));
	struct object_symbol *symbols = (void *)(image + symbols_position(header));
	char *strings = (char *)image + strings_position(header), *next = strings;

	memcpy(image, header, sizeof(*header));
	for (size_t i = 0; i < builder->extent_count; i++)
		extents[i] = builder->extents[i].extent;
	for (size_t i = 0; i < builder->symbol_count; i++) {
		const struct candidate *symbol = &builder->symbols[i];

		symbols[i] = (struct object_symbol){symbol->offset, symbol->size, next - strings};
		next = stpcpy(next, name_of(builder, symbol)) + 1;
	}
}

static int settle_tables(struct object_builder *builder, struct object_header *header)
{
	int r = sort_extents(builder);

	if (r < 0)
		return r;
	choose_symbols(builder);
	*header = (struct object_header){.info = builder->info, .extent_count = builder->extent_count};
	memcpy(header->magic, OBJECT_MAGIC, sizeof(header->magic));
	header->strings_size = size_symbols(builder);
	header->symbol_count = builder->symbol_count;
	return 0;
}

int object_builder_finish_in_file(struct object_builder *builder, int fd, const void *mapped,
				  struct blob **image)
{
	uint64_t page = (uint64_t)getpagesize(), first = UINT64_MAX, end = 0;
	struct object_header header;
	int r = settle_tables(builder, &header);

	if (r < 0)
		return r;
	for (size_t i = 0; i < builder->extent_count; i++) {
		struct object_extent *extent = &builder->extents[i].extent;

		extent->position = (uint64_t)((const char *)builder->extents[i].bytes - (const char *)mapped);
		first = MIN(first, extent->position);
		end = MAX(end, extent->position + extent->size);
	}
	first = MIN(first, end) / page * page;

	uint64_t room = align_up(tables_end(&header), page);

	for (size_t i = 0; i < builder->extent_count; i++)
		builder->extents[i].extent.position += room - first;
	if (room + (end - first) > OBJECT_IMAGE_MAX)
		return -EFBIG;
	r = blob_from_file(room, fd, first, end - first, image);
	if (r >= 0)
		write_tables(builder, &header, (uint8_t *)(*image)->data);
	return r;
}

/* Gives the extents their positions after the tables, and tells the image's size. */
static int lay_out(struct object_builder *builder, struct object_header *header, uint64_t *image_size)
{
	int r = settle_tables(builder, header);
	uint64_t size;

	if (r < 0)
		return r;
	size = tables_end(header);
	for (size_t i = 0; i < builder->extent_count; i++) {
		struct object_extent *extent = &builder->extents[i].extent;

		extent->position = align_up(size, EXTENT_ALIGNMENT);
		size = extent->position + extent->size;
	}
	*image_size = align_up(size, ARCHIVE_BLOCK_SIZE);
	return *image_size > OBJECT_IMAGE_MAX ? -EFBIG : 0;
}

int object_builder_finish_in_place(struct object_builder *builder, struct buffer *image)
{
	struct object_header header;
	uint64_t size = 0, packed = 0;
	int r = lay_out(builder, &header, &size);

	if (r < 0)
		return r;
	/* First all to the front, so that each then moves only towards the end. */
	for (size_t i = 0; i < builder->extent_count; i++) {
		memmove(image->data + packed, builder->extents[i].bytes, builder->extents[i].extent.size);
		packed += builder->extents[i].extent.size;
	}

	uint8_t *data = realloc(image->data, size);
	uint64_t end = size;

	if (!data)
		return -ENOMEM;
	for (size_t i = builder->extent_count; i-- > 0;) {
		const struct object_extent *extent = &builder->extents[i].extent;

		packed -= extent->size;
		memmove(data + extent->position, data + packed, extent->size);
		memset(data + extent->position + extent->size, 0, end - extent->position - extent->size);
		end = extent->position;
	}
	memset(data, 0, end);
	write_tables(builder, &header, data);
	*image = (struct buffer){.data = data, .size = size, .capacity = size};
	return 0;
}

int object_builder_finish(struct object_builder *builder, struct buffer *image)
{
	struct object_header header;
	uint64_t size = 0;
	uint8_t *data;
	int r = lay_out(builder, &header, &size);

	if (r < 0)
		return r;
	if (!(data = calloc(1, size)))
		return -ENOMEM;
	write_tables(builder, &header, data);
	for (size_t i = 0; i < builder->extent_count; i++)
		memcpy(data + builder->extents[i].extent.position, builder->extents[i].bytes,
		       builder->extents[i].extent.size);
	buffer_done(image);
	*image = (struct buffer){.data = data, .size = size, .capacity = size};
	return 0;
}

void object_builder_free(struct object_builder *builder)
{
	if (!builder)
		return;
	free(builder->extents);
	free(builder->symbols);
	buffer_done(&builder->names);
	free(builder);
}
