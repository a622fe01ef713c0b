/* A command that is one request and its printed answer, whether to the socket or to --host. */
#pragma once

#include "client/control/fleet.h"

/* The task downloads nothing. Returns the exit status. */
int query_run(const struct cli *cli, const struct fleet_task *task);
