/* The keys of the [Recorder] section: their defaults, and the values that each accepts. */
#pragma once

#include "daemon/config.h"

void config_set_defaults(struct config *config);
/* As keys_set(). */
int config_set(struct config *config, const char *key, const char *value, bool allow_relative_path,
	       struct error *error);
