/* What must be known of the running kernel to find code in its memory. What its BTF lacks has a size of 0. */
#pragma once

#include "common/elf/kernel-types.h"

struct kernel_layout {
	bool has_its_thunks;
	struct module_text_members module_texts[MODULE_TEXTS];
	struct {
		struct member node, name, start, end;
	} bpf_symbol;
	struct {
		struct member type, entry, size;
		struct member pack_node, pack_memory;
	} bpf_program;
};

void kernel_layout_read(struct kernel_layout *layout);
