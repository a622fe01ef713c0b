/* The three forms of `lookback calls`, from a trace. Each returns as reading_run()'s `print` does. */
#pragma once

#include "client/commands/call-view.h"

int calls_by_function(struct reading *reading, struct calls *calls);
/* Of cli->function, which with --syscalls names a system call. */
int calls_of_one(struct reading *reading, struct calls *calls);
int calls_syscalls(struct reading *reading, struct calls *calls);
