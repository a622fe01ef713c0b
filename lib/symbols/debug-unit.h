/* One compilation unit, read when an address in it is first asked about. For debug-lines.c and its parts. */
#pragma once

#include <elfutils/libdw.h>

#include "common/base/hashmap.h"
#include "common/base/range-map.h"
#include "lib/symbols/debug-lines.h"

struct debug_unit {
	Dwarf_Die die; /* of split DWARF, the skeleton, which has the lines */
	bool is_read;
	Dwarf_Lines *rows;
	size_t row_count;
	Dwarf_Files *names;
	const struct source_file **files; /* by their number here; NULL until one is met */
	size_t file_count;
	struct unit_scope *scopes; /* the first stands for none */
	size_t scope_count, scope_capacity;
	struct range_map scope_map; /* to the innermost */
};

struct debug_lines {
	struct debug_file *file;
	void *owner;
	Dwarf *dwarf, *supplement;
	struct debug_unit *units;
	size_t unit_count, unit_capacity;
	/* Sorted. Made here because libdw goes by .debug_aranges, which Clang does not write. */
	struct unit_range *ranges;
	size_t range_count, range_capacity;
	struct range_pool pool;
	struct hashmap files; /* by a hash of the path */
	bool ran_short;
};

/* NULL if the unit has no file of that number. */
const struct source_file *debug_unit_file(struct debug_lines *lines, struct debug_unit *unit,
					  uint64_t number);

/* Finds the functions of a unit and all that is inlined in them. */
void debug_unit_read_scopes(struct debug_lines *lines, struct debug_unit *unit);
/* The innermost at an address, or NULL. */
const struct source_scope *debug_unit_scope(struct debug_lines *lines, struct debug_unit *unit,
					    uint64_t address);
