/* perf.data files and directories as an input. */
#pragma once

#include "lib/input/open.h"

/* folder is -1 unless fd is the file `data` of a directory. Both stay the caller's. */
int perf_input_open(int fd, int folder, const struct recording_options *options, struct recording **recording,
		    struct error *error);
