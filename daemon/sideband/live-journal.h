/* The recorder's journal: a journal area of fixed size, compacted in the background. Thread-safe. */
#pragma once

#include <jansson.h>

#include "common/base/error.h"
#include "common/format/digest.h"
#include "common/format/journal/journal-area.h"

#define LIVE_JOURNAL_MIN (64 * KIB)

struct live_journal;

/* The journal has opened a lost span, or even started afresh with one. It must not wait for anything that
 * appends. */
typedef void journal_overflow_handler(void *context, uint64_t since, bool afresh);

/* size is all the memory it takes. If the bare processes outgrow that, the journal starts afresh. */
int live_journal_new(uint64_t size, journal_overflow_handler *on_overflow, void *context,
		     struct live_journal **result, struct error *error);
void live_journal_free(struct live_journal *journal);
DEFINE_CLEANUP(struct live_journal *, live_journal_free)

/* Takes whole records. Waits only if the active half filled before its compaction ended. */
void live_journal_append(struct live_journal *journal, const void *records, size_t size);
/* For whoever has much to append and can wait: leaves the last of the room to the rings, which cannot. */
void live_journal_await_room(struct live_journal *journal);
/* Says that all records from before this time have been appended. Until it is called, that goes for any time.
 */
void live_journal_settle(struct live_journal *journal, uint64_t time);
/* An id for a map's code_id that has not been used before. */
uint64_t live_journal_new_code_id(struct live_journal *journal);
void live_journal_set_code(struct live_journal *journal, uint64_t id, const struct code_result *result);

/* A private copy, which no compaction touches. */
struct journal_copy {
	struct buffer records;
	struct buffer later_code; /* what live_journal_set_code() was told since; read it once detached */
	struct journal_copy *next;
};

/* Fills a zeroed copy, which must be detached before it goes away. Its buffers are the caller's. */
int live_journal_attach(struct live_journal *journal, struct journal_copy *copy);
void live_journal_detach(struct live_journal *journal, struct journal_copy *copy);
/* The tasks and mappings of this instant, with their code records. */
int live_journal_present(struct live_journal *journal, struct buffer *records);

const struct journal_area *live_journal_area(const struct live_journal *journal);
/* Of the BPF array; 0 if the area is on the heap. */
uint32_t live_journal_map_id(const struct live_journal *journal);
json_t *live_journal_status(struct live_journal *journal);
