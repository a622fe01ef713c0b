/*
 * The steps from one recorder's rings in a crash dump to a snapshot, in the order in which they run. A crash
 * kernel has no memory for all rings at once, so each step reads them anew, and keeps only STREAM_EVENTS.
 */
#pragma once

#include "common/format/digest.h"
#include "common/format/journal/code-uses.h"
#include "common/format/snapshot-parts.h"
#include "lib/input/vmcore/scan.h"

struct recovery {
	const struct kernel *kernel;
	const struct found_recorder *recorder;
	const char *cache;
	uint64_t ring_max;           /* 0 for no limit */
	struct snapshot_parts parts; /* its manifest starts as the recorder's description */

	uint64_t ended_at;     /* the newest record of any ring */
	uint64_t unpowered_at; /* if not 0, a suspend that the recorder never saw cleared the trace units then
				*/
	uint64_t missing_bytes; /* of the rings */
	bool shortened;         /* ring_max has left something out */
	uint64_t *trace_starts; /* for each CPU of the manifest, as in struct cpu_streams */
	uint64_t last_code_id;
	struct code_uses uses;
	/* What the snapshot's journal was shortened from, for the sifting of call chains. */
	struct buffer full_journal;
	struct history *history;
};

/* Each returns 0 or -ENOMEM, and adds to the manifest's warnings what the dump lacks. */

/* Adds the CPUs, with their records. */
int recovery_add_cpus(struct recovery *recovery);
/* Finds out what happened, where and when, and makes that the trigger. */
int recovery_add_trigger(struct recovery *recovery);
/* Gives the CPUs their hardware trace, and their ends. */
int recovery_add_traces(struct recovery *recovery);
/* Makes the journal from its area, and from what the recorder had yet to put there. */
int recovery_add_journal(struct recovery *recovery);
/* Finds out which code ran, and gives the streams of records their sizes. */
int recovery_find_uses(struct recovery *recovery);
/* Journals and adds the code of the kernel that the dump has. */
int recovery_add_kernel_code(struct recovery *recovery);
/* Adds from the cache the other code that ran, and leaves in the journal only what the snapshot needs. */
int recovery_add_cached_code(struct recovery *recovery);

/* Reads a stream of the manifest's CPU with this index into an empty buffer, with its call chains sifted. */
int recovery_read_stream(struct recovery *recovery, const struct history *history, size_t index,
			 enum stream_kind kind, struct buffer *bytes);

static inline struct manifest *recovery_manifest(struct recovery *recovery)
{
	return &recovery->parts.manifest;
}

static inline int recovery_note_code(struct buffer *journal, uint64_t id, uint64_t time,
				     const struct code_result *result)
{
	struct journal_code code = code_record(id, time, result);

	return buffer_append(journal, &code, sizeof(code));
}
