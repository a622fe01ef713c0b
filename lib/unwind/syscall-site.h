/* What a program's code says of the system call that returns to an address. */
#pragma once

#include "common/format/object.h"

/* Whether the instruction that ends at this offset makes a system call. */
bool syscall_site_before(struct object *object, uint64_t offset);
/* Finds its number, if every way to it loads the same constant. Only for x86-64 and arm64. */
bool syscall_site_number(struct object *object, uint64_t offset, uint64_t *number);
