/* Loads each CPU's streams into a recording, whichever input they come from. */
#pragma once

#include "lib/model/recording.h"

/*
 * Gives a CPU its streams, once. Takes over the blobs, also when it fails. A stream that the manifest has
 * and that is NULL here, or broken, is noted as damage.
 */
int recording_add_streams(struct recording *recording, size_t cpu_index,
			  struct blob *streams[static STREAM_KINDS]);
/* Once every CPU has its streams: sorts CoreSight's trace by CPU, and unwinds the samples. */
int recording_finish(struct recording *recording);
