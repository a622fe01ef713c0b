/* The journal of a perf.data file, and the code of its mappings, which the file itself does not hold. */
#pragma once

#include "lib/input/perf/binary.h"
#include "lib/input/perf/kcore.h"
#include "lib/model/recording.h"

/* All zeros is an empty one. */
struct perf_journal {
	struct buffer records;
	struct noted_map *maps;
	size_t map_count, map_capacity;
	bool undated; /* some event's maps have no time */
};

/* Takes a kernel record of any type. */
int perf_journal_add(struct perf_journal *journal, const struct perf_layout *layout,
		     const struct perf_event_header *record);
void perf_journal_done(struct perf_journal *journal);

struct perf_code_sources {
	struct perf_header *header;
	struct binary_search search;
	struct perf_kcore *kcore; /* may be NULL; taken over, also on failure */
	void (*warn)(const char *format, ...) PRINTF_LIKE(1, 2); /* may be NULL */
};

/*
 * Decides where the code of each mapping comes from, and says so in the journal. Sets the manifest's
 * kernel_start, and adds to its warnings. The input reads the code when it is first needed.
 */
int perf_code_new(struct perf_journal *journal, const struct perf_code_sources *sources,
		  struct manifest *manifest, struct recording_input **input);
/* The file that such an input has for a map's code id; NULL if there is none. */
const struct binary *perf_code_binary(const struct recording_input *input, uint64_t code_id);
