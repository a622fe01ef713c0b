/*
 * `lookbackd --rescue`: recovers the snapshot in the crash kernel, where no filter has been at the rings yet.
 * All else waits for the next boot, so this reads no configuration, and neither deletes nor hands on a file.
 */
#pragma once

/* Returns the exit status. */
int crash_rescue_run(const char *vmcore, const char *spool);
