/* The newest part of a ring in a crash dump, for a reader that has no memory for all of it. */
#pragma once

#include "lib/input/vmcore/scan.h"

/*
 * As ring_image_read(), but if the ring is over `limit`, gives the smaller ring that the same writes would
 * have left. Its size is a power of two, and at least a page. A limit of 0 is none.
 */
int ring_window_read(struct vmcore *core, const struct found_ring *ring, bool aux, uint64_t limit,
		     struct ring_image *image);
