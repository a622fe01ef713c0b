/* Where a fetched snapshot goes. One from another machine gets there only after its checksums have held. */
#pragma once

#include <limits.h>

#include "client/out-file.h"

/* A name that passes is safe in a path and in a URL. */
int download_check_name(const char *name, struct error *error);
/* output, or if that is a folder, name in it. */
int download_path(const char *output, const char *name, char path[static PATH_MAX], struct error *error);
/* Makes sure beforehand that -o can take this many files, and creates the folder that it must then be. */
int download_prepare_output(const char *output, size_t count, struct error *error);

/* All zeros is none. It must not move once it is open. */
struct download {
	char path[PATH_MAX];
	int fd; /* takes the bytes */
	struct out_file file;
	FILE *spool; /* stands in for a pipe, a device or a link, from which nothing can be taken back */
};

/*
 * output is that of -o, or NULL. Unless it names a file, the copy is called name, with label for its host:
 * so no machine can pass for another, or replace another's file. If it must be new, it replaces none at all.
 */
int download_open(struct download *download, const char *output, const char *name, const char *label,
		  bool must_be_new, struct error *error);
/* Verifies what was written, and puts it in its place. May run on any thread. */
int download_commit(struct download *download, struct error *error);
/* Discards what was not committed. */
void download_done(struct download *download);
