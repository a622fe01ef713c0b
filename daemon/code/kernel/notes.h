/* The ELF notes of the running kernel and its modules. */
#pragma once

#include "common/format/object.h"

/*
 * Sets the build id, by which a debug file is found: the module's, or with NULL the kernel's. Leaves it alone
 * if there is none.
 */
void kernel_notes_read_build_id(const char *module, struct object_info *info);
