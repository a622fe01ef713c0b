/* The kernel's sideband records, as journal records. */
#pragma once

#include <limits.h>

#include "common/format/journal/journal.h"
#include "common/format/perf-record.h"

/* With this much room in a ring the kernel drops nothing: it holds a mapping with the longest path. */
enum { SIDEBAND_RECORD_ROOM = PATH_MAX + 256 };

/*
 * Appends the journal's form of an MMAP, MMAP2, COMM, FORK, EXIT, KSYMBOL or TEXT_POKE record; a map gets
 * code_id 0. Returns 1, 0 for a record that has none (a mapping that is not executable, say), or a
 * negative errno. Each becomes one journal record.
 */
int perf_record_to_journal(const struct perf_layout *layout, const struct perf_event_header *record,
			   struct buffer *journal);

/* What kind of user mapping a name from a record or from /proc/PID/maps stands for. */
enum map_kind map_kind_of_name(const char *name);
/* Whether the kernel calls it a stack or the heap. */
bool map_name_is_data(const char *name);
