/* Where a function trigger's probe goes: on a kernel function, or on one in a program's file. */
#pragma once

#include <linux/perf_event.h>
#include <sys/stat.h>

#include "daemon/triggers/config.h"

struct probe {
	struct perf_event_attr entry, exit; /* they point into the trigger's settings */
	struct stat file;
};

int probe_find(const struct trigger_config *config, struct probe *probe, struct error *error);
/* Says why the kernel refused the probe, where the code tells, and returns the code. */
int probe_explain(const struct trigger_config *config, int code, struct error *error);
/* Whether the program has been replaced or removed. */
bool probe_is_stale(const struct trigger_config *config, const struct probe *probe);
