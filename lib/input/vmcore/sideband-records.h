/* What a sideband ring in a crash dump still has to tell, as journal records. */
#pragma once

#include "lib/input/vmcore/scan.h"

/*
 * Appends the records that the recorder had not drained, and a JOURNAL_LOST where the kernel may have dropped
 * some. -ENODATA if any of them are not in the dump.
 */
int sideband_records_undrained(const struct ring_image *ring, const struct module_tracepoints *tracepoints,
			       struct buffer *journal);
/* The same with the drained ones that are not overwritten yet. *since is their start, or 0 if that is all. */
int sideband_records_all(const struct ring_image *ring, const struct module_tracepoints *tracepoints,
			 struct buffer *journal, uint64_t *since);
