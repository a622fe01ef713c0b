/*
 * What the journal cannot know until a snapshot is taken: the code that programs wrote themselves, and the
 * files that were overwritten under them. The findings are map records, to be laid over those of the journal,
 * each after the code record of its id if that is new. A code record of an old id overrules the journal's.
 */
#pragma once

#include "daemon/code/code-set.h"

struct late_capture;

/* Borrows all three. */
int late_capture_new(const struct code_sources *sources, const struct history *history, uint64_t deadline,
		     struct late_capture **result);
void late_capture_free(struct late_capture *late);

/* A mapping_filter for processes that are needed whole. Past a limit, it overflows and lets most go
 * unchecked. */
bool late_capture_wants(struct late_capture *late, const struct mapping *mapping);
bool late_capture_overflowed(const struct late_capture *late);
/* Notes that a process had a mapping from this time on. Unless it was traced, only names are needed. */
int late_capture_note(struct late_capture *late, int32_t pid, const struct mapping *mapping, uint64_t time,
		      bool traced);

/* Copies from the processes' memory. */
int late_capture_copy_memory(struct late_capture *late, struct buffer *records);
/* Checks that each file still has the image that was copied. -ETIME, with sound records, if some were not. */
int late_capture_recheck_files(struct late_capture *late, struct buffer *records);
