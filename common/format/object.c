#include "common/format/object.h"

#include <limits.h>
#include <stdatomic.h>

#include "common/format/archive/archive.h"
#include "common/format/object-format.h"

/* The unit of loading is that of damage, so that a bad frame costs no more than itself. */
#define CHUNK_SIZE ARCHIVE_FRAME_SIZE

enum load_state { NOT_LOADED, LOADED, DAMAGED };

struct object {
	struct blob *image;
	struct object_header header;
	const struct object_extent *extents;
	size_t code_count;
	atomic_uchar symbols_state;
	atomic_uchar chunk_states[]; /* a chunk stays loaded as long as the object */
};

static uint64_t chunk_size(const struct object *object, size_t chunk)
{
	return MIN(CHUNK_SIZE, object->image->size - chunk * CHUNK_SIZE);
}

static int load_chunk(struct object *object, size_t chunk)
{
	int r = blob_load(object->image, chunk * CHUNK_SIZE, chunk_size(object, chunk));

	if (r == -EBADMSG)
		object->chunk_states[chunk] = DAMAGED;
	/* Of threads that got here together, only the first keeps its load. */
	if (r == 0 && atomic_exchange(&object->chunk_states[chunk], LOADED) == LOADED)
		blob_unload(object->image, chunk * CHUNK_SIZE, chunk_size(object, chunk));
	return r;
}

/* Makes a range, which lies inside the image, readable. */
static int load(struct object *object, uint64_t position, uint64_t size)
{
	for (size_t chunk = position / CHUNK_SIZE; size && chunk * CHUNK_SIZE < position + size; chunk++) {
		enum load_state state =
			atomic_load_explicit(&object->chunk_states[chunk], memory_order_acquire);
		int r;

		if (likely(state == LOADED))
			continue;
		if ((r = state == DAMAGED ? -EBADMSG : load_chunk(object, chunk)) < 0)
			return r;
	}
	return 0;
}

static int load_header(struct object *object, struct error *error)
{
	struct object_header *header = &object->header;
	int r;

	if ((r = load(object, 0, sizeof(*header))) < 0)
		return error_set(error, r, r == -EBADMSG ? "the object image is damaged" : "%m");
	memcpy(header, object->image->data, sizeof(*header));
	if (memcmp(header->magic, OBJECT_MAGIC, sizeof(header->magic)) != 0)
		return error_set(error, -EBADMSG, "not an object image");
	if (header->info.build_id_size > BUILD_ID_MAX || header->extent_count > OBJECT_EXTENTS_MAX ||
	    tables_end(header) > object->image->size)
		return error_set(error, -EBADMSG, "the object image has an impossible header");
	return 0;
}

static int load_extents(struct object *object)
{
	int r = load(object, 0, symbols_position(&object->header));
	uint64_t code_end = 0;

	if (r < 0)
		return r;
	object->extents = (const void *)(object->image->data + sizeof(object->header));
	for (size_t i = 0; i < object->header.extent_count; i++) {
		const struct object_extent *extent = &object->extents[i];

		if (!extent->size || !range_fits(extent->position, extent->size, object->image->size) ||
		    !range_fits(extent->offset, extent->size, UINT64_MAX))
			return -EBADMSG;
		if (extent->kind != EXTENT_CODE)
			continue;
		if (i != object->code_count++ || extent->offset < code_end)
			return -EBADMSG;
		code_end = extent->offset + extent->size;
	}
	return 0;
}

int object_open(struct blob *image, struct object **object, struct error *error)
{
	CLEANUP(blob_freep) struct blob *owned = image;
	CLEANUP(object_freep) struct object *made = NULL;
	int r;

	if (image->size < sizeof(struct object_header))
		return error_set(error, -EBADMSG, "not an object image");
	if (image->size > OBJECT_IMAGE_MAX)
		return error_set(error, -EFBIG, "the object image is larger than %llu GiB",
				 OBJECT_IMAGE_MAX / GIB);
	if (!(made = calloc(1, sizeof(*made) + image->size / CHUNK_SIZE + 1)))
		return error_set(error, -ENOMEM, "%m");
	made->image = TAKE_PTR(owned);
	if ((r = load_header(made, error)) < 0)
		return r;
	if ((r = load_extents(made)) < 0)
		return error_set(error, r,
				 r == -EBADMSG ? "the object image's table of extents is damaged" : "%m");
	*object = TAKE_PTR(made);
	return 0;
}

const struct object_info *object_info(const struct object *object)
{
	return &object->header.info;
}

const struct object_extent *object_extents(const struct object *object, size_t *count)
{
	*count = object->header.extent_count;
	return object->extents;
}

const struct object_extent *object_original_extents(struct object *object, size_t *count)
{
	const struct object_extent *extents = object_extents(object, count);
	const struct object_extent *table = *count ? &extents[*count - 1] : NULL;

	if (!table || table->kind != EXTENT_ORIGINAL || table->position % sizeof(uint64_t) ||
	    load(object, table->position, table->size) < 0)
		return extents;
	*count = table->size / sizeof(*table);
	return (const void *)(object->image->data + table->position);
}

static int locate_in_extent(const void *key, const void *element)
{
	const struct object_extent *extent = element;
	uint64_t offset = *(const uint64_t *)key;

	return offset < extent->offset ? -1 : offset - extent->offset >= extent->size;
}

const struct object_extent *object_code_extent(const struct object *object, uint64_t offset)
{
	return bsearch(&offset, object->extents, object->code_count, sizeof(*object->extents),
		       locate_in_extent);
}

const uint8_t *object_extent_bytes(struct object *object, const struct object_extent *extent)
{
	return load(object, extent->position, extent->size) < 0 ? NULL
								: object->image->data + extent->position;
}

int object_read(struct object *object, uint64_t offset, void *bytes, size_t size)
{
	const struct object_extent *extent;
	size_t done = 0;

	size = MIN(size, INT_MAX);
	while (done < size && (extent = object_code_extent(object, offset + done))) {
		uint64_t skipped = offset + done - extent->offset;
		size_t part = MIN(size - done, extent->size - skipped);
		int r = load(object, extent->position + skipped, part);

		if (r < 0)
			return r;
		memcpy((uint8_t *)bytes + done, object->image->data + extent->position + skipped, part);
		done += part;
	}
	return (int)done;
}

static const struct object_symbol *symbol_table(const struct object *object)
{
	return (const void *)(object->image->data + symbols_position(&object->header));
}

static enum load_state load_symbols(struct object *object)
{
	const struct object_header *header = &object->header;
	int r = load(object, symbols_position(header), tables_end(header) - symbols_position(header));
	const struct object_symbol *symbols = symbol_table(object);
	uint64_t end = 0;

	if (r < 0)
		return r == -EBADMSG ? DAMAGED : NOT_LOADED;
	if (header->strings_size && object->image->data[tables_end(header) - 1] != '\0')
		return DAMAGED;
	for (size_t i = 0; i < header->symbol_count; i++) {
		if (symbols[i].offset < end || !symbols[i].size || symbols[i].name >= header->strings_size ||
		    __builtin_add_overflow(symbols[i].offset, symbols[i].size, &end))
			return DAMAGED;
	}
	return LOADED;
}

const struct object_symbol *object_symbols(struct object *object, size_t *count)
{
	enum load_state state = atomic_load_explicit(&object->symbols_state, memory_order_acquire);

	/* Threads that get here together come to the same result. */
	if (unlikely(state == NOT_LOADED))
		object->symbols_state = state = load_symbols(object);
	*count = state == LOADED ? object->header.symbol_count : 0;
	return state == LOADED ? symbol_table(object) : NULL;
}

static int locate_in_symbol(const void *key, const void *element)
{
	const struct object_symbol *symbol = element;
	uint64_t offset = *(const uint64_t *)key;

	return offset < symbol->offset ? -1 : offset - symbol->offset >= symbol->size;
}

const struct object_symbol *object_symbol_at(struct object *object, uint64_t offset)
{
	size_t count;
	const struct object_symbol *symbols = object_symbols(object, &count);

	return count ? bsearch(&offset, symbols, count, sizeof(*symbols), locate_in_symbol) : NULL;
}

const struct object_symbol *object_symbol_named(struct object *object, const char *name)
{
	size_t count;
	const struct object_symbol *symbols = object_symbols(object, &count);

	for (size_t i = 0; i < count; i++)
		if (streq(object_symbol_name(object, &symbols[i]), name))
			return &symbols[i];
	return NULL;
}

const char *object_symbol_name(struct object *object, const struct object_symbol *symbol)
{
	return (const char *)object->image->data + strings_position(&object->header) + symbol->name;
}

void object_free(struct object *object)
{
	if (!object)
		return;
	for (size_t chunk = 0; chunk * CHUNK_SIZE < object->image->size; chunk++)
		if (object->chunk_states[chunk] == LOADED)
			blob_unload(object->image, chunk * CHUNK_SIZE, chunk_size(object, chunk));
	blob_free(object->image);
	free(object);
}
