/*
 * What a recording lacks and this machine may have: more names, source lines and their text. An image's debug
 * file is looked for when it is first asked about. Thread-safe; what it returns lasts until it is freed.
 */
#pragma once

#include "lib/model/code.h"
#include "lib/symbols/source.h"

struct debug_options {
	const char *symfs;          /* a root to search before "/", or NULL */
	const char *source;         /* a folder that the user says has the compiled sources, or NULL */
	const char *kernel_release; /* or NULL */
	/* Told, unescaped, of files that were there and could not be used. */
	void (*warn)(const char *format, ...) PRINTF_LIKE(1, 2);
};

struct debug_info;
struct debug_file;

/* Borrows the strings. */
int debug_info_new(const struct debug_options *options, struct debug_info **info);
void debug_info_free(struct debug_info *info);
DEFINE_CLEANUP(struct debug_info *, debug_info_free)

/* An object that has only symbols, by the offsets of the region's own. NULL if there is none. */
struct object *debug_info_symbols(struct debug_info *info, const struct code_region *code,
				  struct shortage *shortage);
struct source_place debug_info_source(struct debug_info *info, const struct code_region *code,
				      uint64_t address, struct shortage *shortage);
/* The lines whose statements begin there, as far as they fit. Returns their count. */
size_t debug_info_statements(struct debug_info *info, const struct code_region *code, uint64_t address,
			     struct source_line *found, size_t room, struct shortage *shortage);
/* The one that its lines come from, or NULL. */
const struct debug_file *debug_info_file(struct debug_info *info, const struct code_region *code,
					 struct shortage *shortage);
/* Of a line in this scope, which may be NULL. NULL unless the source is at hand and matches. Not escaped. */
const char *debug_info_text(struct debug_info *info, const struct source_scope *scope,
			    struct source_line line);

/* What would give lines to the first object that was asked for them in vain. False if there is no such. */
bool debug_info_advise(struct debug_info *info, char *out, size_t size);
/* What was asked so far was only for a search, so the advice is to be about what follows. */
void debug_info_forget_misses(struct debug_info *info);
