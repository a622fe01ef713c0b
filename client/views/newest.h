/* The file that a view reads when none is named. */
#pragma once

#include "client/cli.h"

/* The newest snapshot in the store of the daemon on --socket, else in the default store. Free the path. */
int newest_snapshot(const struct cli *cli, char **path, struct error *error);
