/* What choosing tasks leaves out of a file that is to be passed on: the same in `trim` and in every export.
 */
#pragma once

#include "client/commands/reading.h"

/* Takes out of a manifest the texts that may name another process or its files. Returns 0 or -ENOMEM. */
int hide_other_tasks(struct manifest *manifest);
