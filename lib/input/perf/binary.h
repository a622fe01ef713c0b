/* Finds, on this machine, the file that a perf.data recording had mapped. */
#pragma once

#include <sys/stat.h>

#include "common/format/journal/journal.h"
#include "lib/input/perf/header.h"

struct binary_search {
	const char *symfs;   /* may be NULL */
	uint64_t written_at; /* when the recording was, in ns since the epoch */
};

enum binary_finding {
	BINARY_ABSENT,
	BINARY_UNPROVEN, /* there is a file at its path, and nothing to show that it is the same */
	BINARY_DIFFERENT,
	BINARY_ASSUMED, /* under --symfs, with no build id to check it by */
	BINARY_PROVEN,
	BINARY_FINDINGS,
};

/* A file that was judged, and what shows that it still is that file. */
struct binary {
	char *path;
	struct stat status;
};

/* Fills *binary from BINARY_ASSUMED up; its path is the caller's. Returns a finding, or -ENOMEM. */
int binary_find(const struct binary_search *search, const struct journal_map *map,
		const struct perf_build_id *build_id, struct binary *binary);
/* Fills an empty buffer with its object image. -ESTALE if the file has changed since it was found. */
int binary_image(const struct binary *binary, struct buffer *image);

/* What the dynamic linker reads in a file. Names are hashed. */
struct linkage {
	bool is_program;
	uint64_t name; /* by which others need it; 0 if the file cannot be read */
	size_t needed_count;
	uint64_t needed[];
};

/* `path` is where it was mapped from. To be released by free(); NULL without memory. */
struct linkage *binary_linkage(const struct binary *binary, const char *path);
