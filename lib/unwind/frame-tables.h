/* The call frame information in a recording's images, read by libdw. For one thread. */
#pragma once

#include <elfutils/libdw.h>

#include "common/base/hashmap.h"
#include "common/format/object.h"
#include "lib/model/shortage.h"

/* With only `shortage` set, it is an empty one. */
struct frame_tables {
	struct hashmap by_object;
	struct shortage *shortage;
};

/* The rules at an offset in an object's code, valid as long as the tables; NULL if there are none. */
Dwarf_Frame *frame_tables_find(struct frame_tables *tables, struct object *object, uint64_t offset);
/* The same from .eh_frame alone, and for the caller to free. */
Dwarf_Frame *frame_tables_read_eh_frame(struct frame_tables *tables, struct object *object, uint64_t offset);
/* For how many bytes from that offset on the rules hold; at least 1. */
uint64_t frame_rules_reach(Dwarf_Frame *rules, struct object *object, uint64_t offset);
void frame_tables_done(struct frame_tables *tables);
