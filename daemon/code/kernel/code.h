/* Journals the kernel's code and copies it, in the background. Thread-safe. */
#pragma once

#include "common/format/manifest.h"
#include "daemon/code/cache.h"
#include "daemon/sideband/live-journal.h"
#include "daemon/sideband/rings.h"

enum kernel_need { KERNEL_NEED_NOTHING, KERNEL_NEED_SYMBOLS, KERNEL_NEED_TEXT };

struct kernel_code;

/* It does nothing until it is started. */
int kernel_code_new(struct live_journal *journal, struct cache *cache, const struct kernel_layout *layout,
		    struct kernel_code **result);
void kernel_code_start(struct kernel_code *code, struct sideband_rings *rings, enum kernel_need need);
void kernel_code_set_need(struct kernel_code *code, enum kernel_need need);
/* Ends its use of the rings. It can still be told of their records. */
void kernel_code_stop(struct kernel_code *code);
void kernel_code_free(struct kernel_code *code);
DEFINE_CLEANUP(struct kernel_code *, kernel_code_free)

/* Gives the kernel's mappings among these records their code ids, and queues them. Waits for no disk. */
void kernel_code_notice(struct kernel_code *code, struct buffer *records);
void kernel_code_notice_module(struct kernel_code *code, const struct journal_module *event);
/* Journals and copies anew all code outside the kernel proper; if the journal has lost that, it too. */
void kernel_code_rescan(struct kernel_code *code, bool journal_was_reset);

/* The kernel proper, for one snapshot. */
struct kernel_capture {
	uint64_t code_id;
	struct code_result result;
	struct buffer frames; /* the caller's; empty if there is no image */
};

/* Reads the text anew, then drains the rings of every poke that it saw. Warns of what cannot be had. */
void kernel_code_capture(struct kernel_code *code, uint64_t deadline, struct manifest *manifest,
			 struct kernel_capture *capture);
/*
 * Whether the generated code of this map, which the journal had in place at `time`, now gives another image,
 * though no record since then tells of a change.
 */
bool kernel_code_has_changed(struct kernel_code *code, const struct journal_map *map,
			     const struct digest *image, uint64_t time);
/* Whether it has symbols or code still to read. */
bool kernel_code_busy(struct kernel_code *code);
