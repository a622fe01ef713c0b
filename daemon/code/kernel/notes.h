/* The running kernel's ELF notes. */
#pragma once

#include "common/format/object.h"

/* Sets the build id, by which the kernel's debug file is found. Leaves it alone if there is none. */
void kernel_notes_read_build_id(struct object_info *info);
