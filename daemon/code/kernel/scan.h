/* Where the running kernel has code, and what it is called. */
#pragma once

#include "common/elf/kernel-part.h"

/* All zeros is an empty one. */
struct kernel_scan {
	uint64_t text_start, text_end;
	uint64_t began, ended;
	uint64_t modules_began;          /* when the reading came to the symbols of modules */
	uint64_t bpf_symbols, bpf_packs; /* the heads of the kernel's lists; 0 without CONFIG_KALLSYMS_ALL */
	struct kernel_part *parts;       /* all but modules */
	size_t part_count, part_capacity;

	char **names; /* of the parts */
	size_t name_count, name_capacity;
	struct buffer kallsyms;
	struct kallsym *symbols; /* outside the kernel proper, by module and address */
	size_t symbol_count, symbol_capacity;
};

/*
 * Also adds the symbols of the kernel proper to the builder, if there is one. -EACCES if the kernel hides its
 * addresses. The size of a part other than a BPF program is an upper bound.
 */
int kernel_scan_read(struct kernel_scan *scan, struct object_builder *builder);
/* Copies its name. */
int kernel_scan_add_part(struct kernel_scan *scan, struct kernel_part part);
/* Gives a part the symbols of this module that lie in it, in order of address. */
void kernel_scan_find_symbols(const struct kernel_scan *scan, const char *module, struct kernel_part *part);
void kernel_scan_done(struct kernel_scan *scan);
