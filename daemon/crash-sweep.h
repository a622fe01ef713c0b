/* `lookbackd --recover`: stores each crash once, from what the crash kernel left or else from its dump. */
#pragma once

#include "daemon/config/config.h"

/*
 * Looks for dumps in the folder and in those directly below it. `spool` is that of crash_rescue_run(), or
 * NULL. Returns the exit status.
 */
int crash_sweep_run(const struct config_origin *origin, const char *folder, const char *spool);
