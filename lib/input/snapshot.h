/* Snapshot files as an input. */
#pragma once

#include "lib/input/open.h"

/* Takes over fd, also when it fails. */
int snapshot_input_open(int fd, const struct recording_options *options, struct recording **recording,
			struct error *error);

struct archive;

/* Whether `lookback import` made it. */
bool snapshot_is_import(struct archive *archive);
