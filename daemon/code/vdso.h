/* The vDSO, which the kernel patches at boot and no file holds. */
#pragma once

#include "common/journal.h"

/* Whether a mapping of a vDSO is of the one that this process has, and not that of another ABI. */
bool vdso_is_ours(const struct journal_map *map);
/* Fills an empty buffer with the object image of ours. */
int vdso_image(struct buffer *image);
