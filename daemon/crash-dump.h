/* What lookbackd does with a kernel's dump. It links no reader of them, and runs `lookback recover`. */
#pragma once

#include <inttypes.h>

#include "common/base/error.h"

/* In the spool, where the crash kernel leaves a snapshot for the next boot. The number is crash_dump_id(). */
#define SPOOLED_NAME "%016" PRIx64 ".lbk"

/*
 * The same for /proc/vmcore and for each dump that is made of it, however filtered. 0 if the file does not
 * tell: it is packed, or not kdump's.
 */
uint64_t crash_dump_id(const char *path);

struct recover_request {
	const char *dump;
	uint64_t keep_free;
	uint64_t ring_max; /* 0 for no limit */
	bool quiet;        /* else it says itself what is wrong with the dump */
};

/*
 * Returns 1 once a snapshot is written to `output`, and 0 if the dump itself is why there is none. -EAGAIN if
 * room or memory may be, and -EINTR if the program was killed.
 */
int crash_dump_recover(const struct recover_request *request, int output, struct error *error);
