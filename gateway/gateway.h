/* The gateway's life: start, reload on SIGHUP, and stop on SIGTERM or SIGINT. */
#pragma once

#include "gateway/settings.h"

/* Returns the exit status. */
int gateway_run(const struct config_origin *origin);
