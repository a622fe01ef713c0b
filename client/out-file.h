/* The file that -o names. It appears whole or not at all, and only its owner may read it. */
#pragma once

#include "common/base/error.h"
#include "common/base/temp-file.h"

/* All zeros is a closed file. Write through `stream` or `fd`, not both. */
struct out_file {
	FILE *stream;
	int fd;
	const char *path;
	struct temp_file temporary; /* only if it replaces */
	bool replaces;  /* false for "-", and for a device, a pipe or a link, which are written to in place */
	bool is_import; /* the caller's to set: it may replace an earlier import, which its inputs can make
			   again */
};

static inline bool is_stdout(const char *path)
{
	return path && streq(path, "-");
}

/* "-" is standard output. `path` must outlive the file. A terminal is refused, except for text. */
int out_file_open(const char *path, struct out_file *file, struct error *error);
int out_file_open_text(const char *path, struct out_file *file, struct error *error);
/*
 * Gives the file its name. Fails if any write to the stream has, and if it would replace a snapshot, a
 * perf.data file, a crash dump or a program. One that has the same bytes is left alone, which is no failure.
 */
int out_file_commit(struct out_file *file, struct error *error);
/* Discards what was not committed. */
void out_file_done(struct out_file *file);

/* Refuses, before any work is done, to replace such a file, or `input`, or a file in that folder. */
int out_file_spare_input(const char *path, const char *input, struct error *error);
/* Likewise, for a file that will have `is_import`. */
int out_file_spare_import_input(const char *path, const char *input, struct error *error);
