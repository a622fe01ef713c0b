/* The system calls of x86-64 and arm64 by number, whatever machine this runs on. */
#pragma once

#include "lib/symbols/roles.h"

/* The name is that of its handler, as syscall_of_name() gives it. `machine` is an EM_*. */
bool syscall_of_number(uint16_t machine, uint64_t number, char out[static SYSCALL_NAME_MAX]);
