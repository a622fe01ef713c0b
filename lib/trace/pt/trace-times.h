/* The times in a stretch of Intel PT, for inputs that do not state them. 0 where there is none. */
#pragma once

#include "common/format/manifest.h"
#include "lib/model/shortage.h"

/* The offset of the last PSB at or after `from`, or size if there is none. */
size_t trace_last_psb(const uint8_t *trace, size_t size, size_t from);
/* Of the PSB that the bytes start with. */
uint64_t trace_sync_time(const struct manifest *manifest, const uint8_t *trace, size_t size,
			 struct shortage *shortage);
uint64_t trace_end_time(const struct manifest *manifest, const uint8_t *trace, size_t size,
			struct shortage *shortage);
