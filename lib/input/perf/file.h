/* The container of perf.data, in file or pipe mode: its header, and its records with compression undone. */
#pragma once

#include "lib/input/perf/header.h"

/* Compressed records may grow by this factor and this much more, and to this size in all. */
#define PERF_INFLATION_MAX 1000
#define PERF_INFLATION_SLACK (16 * MIB)
#define PERF_INFLATED_MAX (4 * GIB)
/* And there may be this many of them for each byte, and this many more. */
#define PERF_RECORDS_PER_BYTE 2
#define PERF_RECORDS_SLACK 500000
#define PERF_SECTION_MAX (64 * MIB)

/* The records that the perf tool adds to the kernel's. */
enum perf_tool_record {
	TOOL_RECORD_ATTR = 64,
	TOOL_RECORD_TRACING_DATA = 66,
	TOOL_RECORD_BUILD_ID,
	TOOL_RECORD_ID_INDEX = 69,
	TOOL_RECORD_AUXTRACE_INFO,
	TOOL_RECORD_AUXTRACE,
	TOOL_RECORD_TIME_CONV = 79,
	TOOL_RECORD_FEATURE,
	TOOL_RECORD_COMPRESSED,
	TOOL_RECORD_COMPRESSED2 = 83,
};

/* What perf read from an AUX ring in one go. */
struct perf_aux_piece {
	int fd;
	uint64_t position, size; /* in that file; the size is padded to 8 bytes */
	uint64_t offset;         /* of the first byte, in all that the ring was given */
	uint64_t tsc;            /* when it was read */
	int32_t tid, cpu;        /* -1 for any */
};

/* Both return 0, -EBADMSG for a record that is to be skipped as damaged, or an errno that ends the reading.
 */
struct perf_visitor {
	void *context;
	/* The record is aligned, and valid during the call. Those that fill the header are left out. */
	int (*record)(void *context, const struct perf_event_header *record);
	int (*aux)(void *context, const struct perf_aux_piece *piece);
};

/* All zeros is one of which nothing has been read. */
struct perf_file {
	struct perf_header header;
	struct error cut; /* why the reading stopped early, if it did */
	size_t malformed; /* how many records and features were skipped */
	uint64_t deflated, inflated, inflated_records;
};

bool perf_file_has_magic(int fd);
/* Reads what is intact. Fails if nothing is, or past a limit. fd stays the caller's. */
int perf_file_read(struct perf_file *file, int fd, const struct perf_visitor *visitor, struct error *error);
/* Reads one of the files of bare records that `perf record --threads` puts beside the first. */
int perf_file_read_more(struct perf_file *file, int fd, const struct perf_visitor *visitor,
			struct error *error);
