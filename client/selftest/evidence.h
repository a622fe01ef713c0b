/* The file that a failed selftest leaves: its report, and the snapshot with nothing left in it but the
 * workload. */
#pragma once

#include <limits.h>

#include "client/commands/reading.h"
#include "client/selftest/workload.h"
#include "common/format/snapshot-parts.h"
#include "lib/export/trim/trim.h"

/* The query is narrowed to the workload. Fills empty parts, which must not be written after a failure. */
int evidence_take(struct reading *reading, const struct workload_account *account, unsigned trim_flags,
		  struct snapshot_parts *parts);
/* The parts may be empty. Makes a new file in the scratch folder. */
int evidence_write(struct snapshot_parts *parts, const json_t *report, char path[static PATH_MAX],
		   struct error *error);
