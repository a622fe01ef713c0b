/* Where functions start in code without symbols, by its .eh_frame_hdr. */
#pragma once

#include "common/format/object.h"

/* Finds the offset of the last unwind entry that starts at or before `offset`, in the same run of code. */
bool function_start(struct object *object, uint64_t offset, uint64_t *start);
