/* The forms of `lookback calls`, from a trace. Each returns as reading_run()'s `print` does. */
#pragma once

#include "client/commands/call-view.h"

int calls_by_function(struct reading *reading);
/* These two are of cli->function, which with --syscalls names a system call. */
int calls_of_one(struct reading *reading);
int calls_list(struct reading *reading);
int calls_syscalls(struct reading *reading);
