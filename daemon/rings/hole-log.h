/* The times for which rings that have kept their past were blind. Thread-safe. */
#pragma once

#include "common/format/manifest.h"

/* Few, since each ring's mark holds them too. */
enum { HOLE_LOG_MAX = 16 };

/* All zeros is an empty one. */
struct hole_log {
	struct recorded_hole holes[HOLE_LOG_MAX];
	size_t count;
};

/*
 * Replaces one with the same start, CPU, kinds and cause. When the log is full, the two oldest become one
 * that covers both. A crash dump has it after the next crash_marks_write().
 */
void hole_log_add(struct hole_log *log, struct recorded_hole hole);
int hole_log_describe(const struct hole_log *log, struct manifest *manifest);
