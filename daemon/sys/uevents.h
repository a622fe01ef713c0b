/* The kernel's news of devices, CPUs and modules. */
#pragma once

#include <limits.h>

#include "common/base/util.h"

/* Returns a socket that does not block. */
int uevents_open(void);
/*
 * Returns 1 and writes one, as in "online@/devices/system/cpu/cpu1", or 0 if there is none for now. One that
 * is not the kernel's is empty. -ENOBUFS says that some were dropped.
 */
int uevents_next(int fd, char message[static PATH_MAX]);
