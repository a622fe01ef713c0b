/*
 * An object image: the code, symbols and unwind tables of one program, library, kernel, module or other
 * run of code. It is sparse, so a byte that was not copied is absent and never zero.
 *
 * Places are offsets in the object's own space: file offsets for a file, addresses for kernel code.
 */
#pragma once

#include "common/base/blob.h"
#include "common/base/error.h"

enum { BUILD_ID_MAX = 32, OBJECT_EXTENTS_MAX = 1 << 20, SYMBOL_NAME_MAX = 16384 };
#define OBJECT_IMAGE_MAX (4 * GIB)

enum extent_kind {
	EXTENT_CODE = 1,
	EXTENT_EH_FRAME,
	EXTENT_EH_FRAME_HDR,
	EXTENT_DEBUG_FRAME,
	EXTENT_ORIGINAL, /* of a trimmed image: the table of extents that it had before */
};

struct object_extent {
	uint64_t offset, size;
	uint64_t address;  /* where the linker put it: what DWARF and separate debug files go by */
	uint64_t position; /* of its bytes in the image */
	uint32_t kind, reserved;
};

/* Sorted by offset, never overlapping, and one for each place. */
struct object_symbol {
	uint64_t offset;
	uint32_t size;
	uint32_t name; /* position in the string table */
};

struct object_info {
	uint16_t machine; /* EM_*, or 0 if not known */
	uint8_t word_size;
	uint8_t build_id_size;
	uint8_t build_id[BUILD_ID_MAX];
};

/* Of several symbols at one place, the highest rank names it. */
enum symbol_rank { RANK_MARKER, RANK_LABEL, RANK_WEAK, RANK_LOCAL, RANK_GLOBAL };

struct object_builder;

int object_builder_new(const struct object_info *info, struct object_builder **builder);
/* Borrows bytes until object_builder_finish(). Extents of code must not overlap. */
int object_add_extent(struct object_builder *builder, enum extent_kind kind, uint64_t offset,
		      uint64_t address, const void *bytes, uint64_t size);
/*
 * In any order. A size of 0 means up to the next symbol or the end of the extent, whichever is first; such a
 * symbol inside one with a size is dropped. So are symbols outside the code, unless the object has no code at
 * all: then the last one without a size, and any marker, only ends the one before it.
 */
int object_add_symbol(struct object_builder *builder, uint64_t offset, uint64_t size, const char *name,
		      enum symbol_rank rank);
/*
 * Before any symbol is added, to save copying a kernel's: about `count` will be. All of their names lie in
 * this text, which outlives the builder, and none is longer than SYMBOL_NAME_MAX.
 */
int object_builder_borrow_names(struct object_builder *builder, const char *text, size_t count);
/* Treats the symbols as if the object had no code, so that they name what is left out of it too. */
void object_builder_name_absent_code(struct object_builder *builder);
/* Ends a symbol without a size that comes before offset, and names nothing. */
int object_add_boundary(struct object_builder *builder, uint64_t offset);
/*
 * Fills an empty buffer with the image, a whole number of tar blocks. The same input gives the same
 * bytes. Tables come first, so changing an extent's bytes in place leaves a sound image.
 */
int object_builder_finish(struct object_builder *builder, struct buffer *image);
/*
 * Likewise, without a second copy: all extents were borrowed from this buffer, in the order of their offsets.
 * It becomes the image. After a failure it is only fit to be freed.
 */
int object_builder_finish_in_place(struct object_builder *builder, struct buffer *image);
/*
 * Likewise, but the extents' bytes stay where they are: they were all borrowed from a mapping of the whole
 * file fd, which is at `mapped`.
 */
int object_builder_finish_in_file(struct object_builder *builder, int fd, const void *mapped,
				  struct blob **image);
void object_builder_free(struct object_builder *builder);
DEFINE_CLEANUP(struct object_builder *, object_builder_free)

/* A reader. It loads only what is asked for, and is thread-safe. */
struct object;

/* Takes over the blob, also when it fails. */
int object_open(struct blob *image, struct object **object, struct error *error);
const struct object_info *object_info(const struct object *object);
/* Extents of code come first, in order of offset. */
const struct object_extent *object_extents(const struct object *object, size_t *count);
/* As they were before any trimming, to tell the object by. Their bytes may be gone. */
const struct object_extent *object_original_extents(struct object *object, size_t *count);
/* The extent of code that holds offset, or NULL. */
const struct object_extent *object_code_extent(const struct object *object, uint64_t offset);
/* The whole of an extent, valid as long as the object. NULL if it is damaged. */
const uint8_t *object_extent_bytes(struct object *object, const struct object_extent *extent);
/* Copies up to size bytes of code. Returns how many there are, 0 if none, or -EBADMSG if they are damaged. */
int object_read(struct object *object, uint64_t offset, void *bytes, size_t size);
/* None if the table is damaged. */
const struct object_symbol *object_symbols(struct object *object, size_t *count);
const struct object_symbol *object_symbol_at(struct object *object, uint64_t offset);
const struct object_symbol *object_symbol_named(struct object *object, const char *name);
const char *object_symbol_name(struct object *object, const struct object_symbol *symbol);
void object_free(struct object *object);
DEFINE_CLEANUP(struct object *, object_free)
