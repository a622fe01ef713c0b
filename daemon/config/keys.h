/* The keys of the [Recorder] section: their defaults, and the values that each accepts. */
#pragma once

#include "daemon/config/config.h"

extern const struct key recorder_keys[];
