/*
 * What a recording lacks and this machine may have: more names, and source lines. An image's debug file is
 * looked for when it is first asked about. Thread-safe; what it returns lasts until it is freed.
 */
#pragma once

#include "lib/model/code.h"
#include "lib/symbols/debug-lines.h"

struct debug_options {
	const char *symfs;          /* a root to search before "/", or NULL */
	const char *kernel_release; /* or NULL */
	/* Told, unescaped, of files that were there and could not be used. */
	void (*warn)(const char *format, ...) PRINTF_LIKE(1, 2);
};

struct debug_info;

/* Borrows the strings. */
int debug_info_new(const struct debug_options *options, struct debug_info **info);
void debug_info_free(struct debug_info *info);
DEFINE_CLEANUP(struct debug_info *, debug_info_free)

/* An object that has only symbols, by the offsets of the region's own. NULL if there is none. */
struct object *debug_info_symbols(struct debug_info *info, const struct code_region *code,
				  struct shortage *shortage);
struct source_line debug_info_line(struct debug_info *info, const struct code_region *code, uint64_t address,
				   struct shortage *shortage);
