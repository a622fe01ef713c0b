/* The daemon's life: start-up, the event loop, reloads and the end. */
#pragma once

#include <signal.h>

#include "daemon/config/config.h"

/* The signals that must be blocked before it runs. */
void service_signals(sigset_t *signals);
/* command may be NULL; it gets command_mask. Returns the exit status. */
int service_run(const struct config_origin *origin, char **command, const sigset_t *command_mask);
