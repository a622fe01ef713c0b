/*
 * Ways to make a journal smaller without moving its horizon. Each appends a whole journal to `journal`, which
 * must not be the one that the history borrows, and returns 1; or it returns 0 if it has nothing to gain.
 * None touches what is dated from `settled` on, since older records may yet arrive and belong before that.
 */
#pragma once

#include "common/format/journal/history.h"

/*
 * Drops the maps that were replaced, from the address spaces that have many such. Every answer stays the
 * same, or becomes "not known".
 */
int history_thin(const struct history *history, uint64_t settled, struct buffer *journal);

/*
 * Turns maps into placements of bundles, which all processes share that have the same objects at the same
 * distances. Does nothing unless there are `worthwhile` bytes of maps in processes that live or have many.
 * Answers stay the same, but that a map can be known from before it came, where there was nothing then.
 * That is sound only if a process's UNMAP records all come from history_shed(): the kernel reports none.
 */
int history_share(const struct history *history, uint64_t worthwhile, uint64_t settled,
		  struct buffer *journal);

/*
 * Gives up parts of processes, the largest first: the maps of its generated code, those of its files, or its
 * threads other than the leader. It goes on until `excess` bytes are saved; if that is 0, it takes the parts
 * with over `quota` bytes of maps. Threads go only from before the horizon. Every answer stays the same, or
 * becomes "not known".
 */
int history_shed(const struct history *history, uint64_t quota, uint64_t excess, uint64_t settled,
		 struct buffer *journal);

/* From this time on, address spaces with many changes have `bytes` of them together. 0 if they have fewer. */
uint64_t history_churn_since(const struct history *history, uint64_t bytes);
