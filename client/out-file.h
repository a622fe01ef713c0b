/* The file that -o names. It appears whole or not at all, and only its owner may read it. */
#pragma once

#include "common/error.h"

/* All zeros is a closed file. Write through `stream` or `fd`, not both. */
struct out_file {
	FILE *stream;
	int fd;
	const char *path;
	char *partial; /* its name until it is whole, if it needs one */
	bool replaces; /* false for "-", and for a device, a pipe or a link, which are written to in place */
};

static inline bool is_stdout(const char *path)
{
	return path && streq(path, "-");
}

/* "-" is standard output. `path` must outlive the file. */
int out_file_open(const char *path, struct out_file *file, struct error *error);
/* Gives the file its name. Fails if any write to the stream has. */
int out_file_commit(struct out_file *file, struct error *error);
/* Discards what was not committed. */
void out_file_done(struct out_file *file);

/* Refuses an output that would destroy the file being read. */
int out_file_spare_input(const char *path, const char *input, struct error *error);
