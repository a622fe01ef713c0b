/* The rings in which the kernel reports mappings, tasks, text pokes and symbols, and the draining thread. */
#pragma once

#include <sys/types.h>

#include "common/base/error.h"
#include "common/format/ring-mark.h"
#include "daemon/sideband/filter-watch.h"
#include "daemon/sideband/module-watch.h"
#include "daemon/sys/machine.h"

/* While records keep being lost, whoever rescans rests this many times as long as it worked. */
enum { RESCAN_REST_FACTOR = 9 };

/* Called from any thread that drains, one call at a time. */
struct sideband_sink {
	/* Journal records, which it may change. The kernel gets their room back when it returns. */
	void (*records)(void *context, struct buffer *records);
	/* Records from `since` on may have been dropped. */
	void (*lost)(void *context, uint64_t since);
	/* In order of time. */
	void (*module)(void *context, const struct journal_module *event);
	void *context;
	/* All that was in the rings at this time has been told. May be NULL. */
	void (*drained)(void *context, uint64_t time);
};

struct sideband_rings;

/* Opens and enables a ring on every online CPU. command and ring_size are as in tracker_settings. */
int sideband_rings_new(pid_t command, uint64_t ring_size, const struct sideband_sink *sink,
		       struct sideband_rings **result, struct error *error);
void sideband_rings_free(struct sideband_rings *rings);
DEFINE_CLEANUP(struct sideband_rings *, sideband_rings_free)

/* After a failure, some online CPU has no ring until it is called again. */
int sideband_rings_follow_cpus(struct sideband_rings *rings, const struct cpu_change *change,
			       struct error *error);

/* Whether a command can run on a CPU that came too late for its tasks to inherit an event. */
bool sideband_rings_miss_a_cpu(const struct sideband_rings *rings);

/* From now on, tells the sink of modules too, by the best means there is. A second call does nothing. */
void sideband_rings_watch_modules(struct sideband_rings *rings);
/* That means, "tracepoints" or "uevents"; NULL if there is none. */
const char *sideband_rings_module_source(const struct sideband_rings *rings);

/* From now on, the records tell of classic BPF too, if this kernel can be probed for it. Call it once. */
void sideband_rings_watch_filters(struct sideband_rings *rings, const struct kernel_layout *layout);
bool sideband_rings_see_filters(const struct sideband_rings *rings);

/* From now on, the records tell of each new or moved thread's cgroup, if BPF can. Call it once. */
void sideband_rings_watch_cgroups(struct sideband_rings *rings, const struct kernel_layout *layout);
bool sideband_rings_see_cgroups(const struct sideband_rings *rings);
/* As cgroup_watch_scan(). Does nothing unless they are watched, since its answers would go stale unseen. */
void sideband_rings_scan_cgroups(struct sideband_rings *rings,
				 bool (*visit)(void *context, struct buffer *records), void *context);

/*
 * When a cgroup whose path has this ending was first made since the last call, if that had the same ending.
 * 0 if none was seen to be, as before Linux 5.7.
 */
uint64_t sideband_rings_await_cgroup(struct sideband_rings *rings, const char *ending);
/* What the next such call would return so far. */
uint64_t sideband_rings_cgroup_made_at(struct sideband_rings *rings);

/* When it returns, the sink has been told of all that was written or dropped before the call. */
void sideband_rings_drain(struct sideband_rings *rings);
/* Whether every change to kernel text is reported. */
bool sideband_rings_see_pokes(const struct sideband_rings *rings);
/* Whether a drain since this time has found that records were lost. */
bool sideband_rings_lost_since(const struct sideband_rings *rings, uint64_t time);
/* As many as the kernel has owned up to. */
uint64_t sideband_rings_lost(const struct sideband_rings *rings);

/* For a crash dump's reader. Neither waits for a drain. */
void sideband_rings_describe(const struct sideband_rings *rings, struct recorder_facts *facts);
int sideband_rings_mark(struct sideband_rings *rings, const struct ring_mark *template);
