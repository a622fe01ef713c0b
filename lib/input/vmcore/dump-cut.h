/*
 * Dumps that end early. libkdumpfile gives zeros for what lies past the end of a file, and zeros are both
 * valid code and valid trace. So the dump's own tables are made to say that those pages are absent.
 */
#pragma once

#include "common/base/error.h"

/* Both take a dump that is not flattened, and return 1 if it is cut off and 0 if it is whole. */
int dump_cut_find(int fd, struct error *error);
int dump_cut_mend(int fd, struct error *error);
