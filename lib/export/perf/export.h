/*
 * A folder as `perf record --kcore` writes it. perf.c makes the folder,
 * data.c its `data`, kernel.c its kcore_dir, and user.c the ELF files of user code.
 */
#pragma once

#include "common/base/hashmap.h"
#include "lib/analysis/summary.h"
#include "lib/export/export.h"
#include "lib/model/perf-records.h"
#include "lib/trace/pt/pieces.h"

enum { EVENT_ID_SIDEBAND = 1, EVENT_ID_TRACE, EVENT_ID_SAMPLES };

struct perf_export {
	struct recording *recording;
	struct unwinder *unwinder;
	const struct query *query;     /* of which only the CPUs count */
	struct pt_pieces *traces;      /* by the same index, and not loaded */
	const struct summary *summary; /* NULL to leave the trace out */
	size_t dropped;                /* segments of it */
	uint64_t start;                /* of the oldest trace or sample */
	int folder;
	struct buffer records;         /* that are still to be written */
	struct record_writer sideband; /* appends to `records` */
};

/* perf orders records by time, and takes those with time 0 first: the state at the start. */
static inline struct record_origin export_origin(const struct perf_export *export, struct task_id task,
						 uint64_t time)
{
	return (struct record_origin){task, time <= export->start ? 0 : time, 0};
}

/* Each writes its files, and adds its records. */
int perf_export_kernel(struct perf_export *export);
int perf_export_tasks(struct perf_export *export);
/* Last. */
int perf_export_data(struct perf_export *export);

/* Makes a new file, never through a link. */
int perf_export_file(int folder, const char *name, const struct buffer *content);
/* Returns the descriptor of a new file. Closing it gives the result of writing it, or else its own. */
int perf_export_create(int folder, const char *name);
int perf_export_close(int fd, int result);

struct mapping_list {
	const struct mapping **items;
	size_t count, capacity;
};

/* Fills an empty list with what a process had mapped in the span, in the order in which it was mapped. */
int mapping_list_read(const struct history *history, int32_t pid, struct time_span span,
		      struct mapping_list *list);
void mapping_list_done(struct mapping_list *list);

/* The part of an extent of code that a map shows. Returns false if there is none. */
struct mapped_code {
	uint64_t address, size;
	uint64_t offset; /* in the object */
};

bool mapped_code_of(const struct journal_map *map, const struct object_extent *extent,
		    struct mapped_code *code);
