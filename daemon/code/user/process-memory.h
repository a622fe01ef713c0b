/* Reads code out of a live process, without making it fault a page in. Any call here may hang. */
#pragma once

#include "common/base/util.h"

/* The place in a process that a step is about. */
struct memory_query {
	int32_t pid;
	uint64_t start, size, offset;
};

/* Copies of whole pages, in order of address. All zeros is an empty set. */
struct page_set {
	struct buffer bytes;
	uint64_t *places; /* of each page: its address, or its offset in a file */
	size_t count, capacity;
};

void page_set_done(struct page_set *pages);
/*
 * Drops the pages that differ from the file only by breakpoints. Those of uprobes and debuggers come and go
 * unseen, and the trace shows them as interrupts, for which the file's bytes are always right.
 */
void page_set_keep_patches(struct page_set *pages, int file);

/*
 * Each of the following returns -ESRCH if the process or the mapping has gone, -EACCES if it is out of reach,
 * and -EFBIG if there are more than limit bytes.
 */

/* Opens the folder in /proc of a thread that still has the address space. */
int process_open(int32_t pid);
/* Whether all that it can read is executable (READ_IMPLIES_EXEC), so that this says nothing: 1 or 0. */
int process_reads_imply_exec(int32_t pid);
/*
 * By address, the resident pages of anonymous or shared code, but for those that hold only zeros. None are of
 * a stack or the heap, and there are none if reads imply exec.
 */
int process_read_generated(int32_t pid, uint64_t limit, struct page_set *pages);
/*
 * By offset, the pages of a file's code of which it has its own copy. -ENODATA if one is swapped out, and
 * -ENOEXEC if they may be data.
 */
int process_read_private(const struct memory_query *query, uint64_t limit, struct page_set *pages);
/* The whole of its vDSO. -ESTALE if it has written to that. */
int process_read_vdso(const struct memory_query *query, struct buffer *bytes);
