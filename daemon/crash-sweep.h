/* `lookbackd --recover`: has `lookback recover` read each new crash dump once, and stores the result. */
#pragma once

#include "daemon/config/config.h"

/* Looks in the folder and in those directly below it. Returns the exit status. */
int crash_sweep_run(const struct config_origin *origin, const char *folder);
