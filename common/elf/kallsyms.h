/* The text of /proc/kallsyms. */
#pragma once

#include "common/format/object.h"

struct kallsym {
	uint64_t address;
	char type;
	const char *name;
	const char *module; /* without brackets; NULL for the kernel proper */
};

/* Parses the next sound line of NUL-terminated text in place. Returns false at the end. */
bool kallsyms_next(char **cursor, struct kallsym *symbol);
/* Adds the symbol, at its address, if it is one of code; section markers rank below functions. */
int kallsyms_add(struct object_builder *builder, const struct kallsym *symbol);
