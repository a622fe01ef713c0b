/* The keys of the [Recorder] section: their defaults, and the values that each accepts. */
#pragma once

#include "daemon/config.h"

void config_set_defaults(struct config *config);
/* The key is in any case. An empty value restores the default. The error starts with the key. */
int config_set(struct config *config, const char *key, const char *value, bool allow_relative_path,
	       struct error *error);
