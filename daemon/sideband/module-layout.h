/* Where a loaded module has its text, as sysfs tells it. */
#pragma once

#include "common/base/util.h"

/* sysfs gives the start of each section but no size, so the end lies between two bounds. Whole pages. */
struct module_text {
	uint64_t start; /* 0 if the module has none */
	uint64_t min_size, max_size;
};

struct module_layout {
	struct module_text core, init; /* init is where that text was, if it has been freed */
	uint64_t structure;            /* the address of its struct module */
};

/* -ENOENT if there is no such module, -EACCES if its addresses are hidden. */
int module_layout_read(const char *name, struct module_layout *layout);

/* It is coming until its init function has returned, and going from before its end is reported. */
enum module_state { MODULE_COMING, MODULE_LIVE, MODULE_GOING };

enum module_state module_state_read(const char *name);

/* Reads /proc/modules into an empty buffer: a line for each module, which starts with its name and a blank.
 */
int module_list_read(struct buffer *list);
