/* The lines of one thread's tree: small in memory, and compressed in a temporary file if they are too many.
 */
#pragma once

#include <zstd.h>

#include "lib/calls/calls.h"

enum tree_line_type { LINE_CALL, LINE_OFF_CPU, LINE_GAP };

struct tree_line {
	uint64_t start, duration;
	union {
		struct {
			const struct function *function;
			const char *event;
			uint64_t off_cpu, interrupted, idle;
		};
		struct gap gap;
	};
	uint32_t depth;
	int16_t cpu; /* of time off the CPU: where the thread went on, or -1 */
	uint8_t type : 4, kind : 4;
	uint8_t flags;
};

/* What all threads' lines share. It starts as zeros, but for an `fd` of -1. */
struct tree_store {
	const struct function **functions; /* by index: those that lines name */
	size_t function_capacity;
	size_t memory; /* that lines take, in bytes */
	int fd;
	uint64_t file_size;
	ZSTD_CCtx *packer;
	ZSTD_DCtx *unpacker;
};

/* All zeros but for the store is an empty one. */
struct tree_lines {
	struct tree_store *store;
	size_t count;
	struct page_place *pages;
	size_t page_count, page_capacity;
	size_t first_in_memory; /* no page before it is */
	size_t taken;
};

/* Lines that are their reader's own, so that any thread can read them. */
struct tree_piece {
	const struct tree_store *store;
	size_t count;
	struct page_place *pages;
};

/* These return 0 or a negative errno. A line is reserved when its call begins, and set when it ends. */
int tree_lines_reserve(struct tree_lines *lines, struct error *error);
int tree_lines_set(struct tree_lines *lines, size_t index, const struct tree_line *line, struct error *error);
/* After all have been set: moves the next few thousand into an empty piece. It stays so if none is left. */
int tree_lines_take(struct tree_lines *lines, struct tree_piece *piece, struct error *error);
void tree_lines_cut(struct tree_lines *lines, size_t count);
/* Moves them all to the file. Those that are touched again come back. */
int tree_lines_spill(struct tree_lines *lines, struct error *error);
void tree_lines_done(struct tree_lines *lines);
void tree_piece_get(const struct tree_piece *piece, size_t index, struct tree_line *line);
void tree_piece_done(struct tree_piece *piece);
void tree_store_done(struct tree_store *store);
