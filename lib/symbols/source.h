/* What debug data says of an address. No text here is escaped, and all of it lasts as long as that data. */
#pragma once

#include "common/base/util.h"

enum { MD5_SIZE = 16 };

/* One for each file of an object, so the pointer identifies it. */
struct source_file {
	const char *path;   /* as the compiler gave it */
	const char *folder; /* where the compiler ran; may be NULL */
	const char *name;   /* the end of the path, which is all that a reader needs */
	bool is_library;    /* it came with the compiler or the system */
	bool has_md5;
	uint8_t md5[MD5_SIZE];
	void *owner; /* for debug-info.c */
};

struct source_line {
	const struct source_file *file; /* NULL if no line is known */
	int number;
};

static inline bool source_line_equal(struct source_line a, struct source_line b)
{
	return a.file == b.file && a.number == b.number;
}

/* A real function, or one copy of a function that the compiler has inlined. The pointer identifies it. */
struct source_scope {
	const struct source_scope *caller; /* NULL for a real function */
	const char *name;                  /* as in the source, without namespaces; NULL if it is not known */
	const char *symbol;                /* mangled, if the debug data has that; else the name */
	struct source_line declared, call; /* `call` is in the caller */
	uint64_t entry;                    /* the offset in the image at which it starts; 0 if not known */
	unsigned depth;                    /* how many callers it has */
};

enum { SCOPE_DEPTH_MAX = 128 };

struct source_place {
	struct source_line line;
	const struct source_scope *scope; /* the innermost; may be NULL */
};

static inline bool source_place_is_inlined(const struct source_place *place)
{
	return place->scope && place->scope->caller;
}

/* One of a library's functions, inlined in another of them. Where room is short, the outermost stands for
 * all. */
static inline bool source_scope_is_library_detail(const struct source_scope *scope)
{
	return scope->call.file && scope->call.file->is_library;
}
