/* Opens a crash dump's file in a form that libkdumpfile reads, and reads rightly. */
#pragma once

#include "common/base/error.h"

struct dump_file {
	int fd;
	bool cut; /* it ends early */
};

/*
 * A dump that is flattened or cut off becomes an unnamed copy in $TMPDIR, or else /var/tmp, if that
 * leaves keep_free. The file itself is only read. The descriptor is the caller's.
 */
int dump_file_open(const char *path, uint64_t keep_free, struct dump_file *file, struct error *error);
