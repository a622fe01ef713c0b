/* Puts a ring in order whose CPU never said where it had got to. */
#pragma once

#include "common/base/blob.h"
#include "common/format/journal/history.h"
#include "common/format/manifest.h"

/*
 * Goes by the timestamps of the PSBs: the result ends with the newest PSB+, since nothing tells where the
 * packets after it give way to those of the lap before, and reaches back while the times keep falling. It
 * is never empty, and holds no PSB if the ring has no dated one or is damaged.
 */
int pt_unwrap(const struct manifest *manifest, struct blob *ring, struct blob **trace);
/* The same, into an empty buffer, and without the PSBs that are dated after `until`. */
int pt_unwrap_bytes(const struct manifest *manifest, const uint8_t *ring, size_t size, uint64_t until,
		    struct buffer *trace);

/* The times of the oldest and the newest PSB, wherever they stand; zeros if none is dated. */
int pt_sync_times(const struct manifest *manifest, const struct buffer *trace, struct time_span *times);
