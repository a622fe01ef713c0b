/* The cycle counter of one CPU, on machines that have several kinds of core too. */
#pragma once

#include <linux/perf_event.h>

#include "common/util.h"

/* attr.config for PERF_TYPE_HARDWARE. `pmus` is sysfs's folder of event sources. */
uint64_t cycles_config(const char *pmus, int cpu);
