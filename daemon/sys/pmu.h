/* What a PMU says about itself in sysfs. */
#pragma once

#include <linux/perf_event.h>

#include "common/base/error.h"

#define PMU_DIRECTORY "/sys/bus/event_source/devices"

/* The value of caps/NAME; 0 if there is none. */
uint64_t pmu_capability(const char *pmu, const char *name);
/* Puts value where format/NAME says. -EOPNOTSUPP if there is no such field, or the value does not fit. */
int pmu_set_field(const char *pmu, const char *name, uint64_t value, struct perf_event_attr *attr,
		  struct error *error);

/* An event of the kprobe PMU. It points to `function`, which must last until it is opened. */
int pmu_kprobe_event(const char *function, bool at_return, struct perf_event_attr *event,
		     struct error *error);
/* An event of the uprobe PMU, with no file yet. */
int pmu_uprobe_event(struct perf_event_attr *event, struct error *error);

/* Opens a probe or a tracepoint on some CPU, where it counts nothing. Programs that are set on it run on all.
 */
int pmu_open_for_programs(struct perf_event_attr event);
/* Runs a BPF program at a probe or a tracepoint, on every CPU, until the descriptor that is returned is
 * closed. */
int pmu_attach_program(const struct perf_event_attr *event, int program);
int pmu_attach_kprobe(const char *function, bool at_return, int program);
