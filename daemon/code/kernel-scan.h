/* Where the running kernel has code, and what it is called. */
#pragma once

#include "common/journal.h"
#include "common/kallsyms.h"

/* A run of code outside the kernel proper: a module's text, a BPF program, a trampoline. */
struct kernel_part {
	enum map_kind kind;
	const char *name;
	uint64_t start, size;
	const struct kallsym *symbols; /* in order of address; at least one */
	size_t symbol_count;
};

/* All zeros is an empty one. */
struct kernel_scan {
	uint64_t text_start, text_end;
	struct kernel_part *parts;
	size_t part_count, part_capacity;

	struct buffer kallsyms;
	struct kallsym *symbols;
	size_t symbol_count, symbol_capacity;
};

/*
 * Also adds the symbols of the kernel proper to the builder, if there is one. -EACCES if the kernel hides its
 * addresses. A module's size is an upper bound: its text may end at an earlier page.
 */
int kernel_scan_read(struct kernel_scan *scan, struct object_builder *builder);
void kernel_scan_done(struct kernel_scan *scan);
/* Whether a module that the scan found is still loaded. */
bool kernel_module_is_live(const char *name);
