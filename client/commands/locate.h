/* Which file a command is to read. */
#pragma once

#include "client/cli.h"

/* The path, to be freed, of FILE, or of the store's snapshot of that name, or without FILE of its newest. */
int locate_input(const struct cli *cli, char **path, struct error *error);
