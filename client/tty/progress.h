/* A progress bar on standard error, if that is a terminal and the work takes long. For one thread. */
#pragma once

#include "common/base/util.h"

/* Starts the clock. Nothing is drawn before this, or after progress_stop(). */
void progress_start(void);
/* The bar goes when all is done, and comes back for another pass. */
void progress_report(uint64_t done, uint64_t total);
/* Erases the bar, to make room for a message. */
void progress_clear(void);
void progress_stop(void);
