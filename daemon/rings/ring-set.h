/* One source on all recorded CPUs, with the memory that its rings are copied to. */
#pragma once

#include "daemon/rings/monitor.h"

enum ring_role { ROLE_TRACE, ROLE_SAMPLES, ROLE_SWITCHES, ROLE_WAITS, ROLES };

struct ring_set {
	const struct source_ops *ops;
	struct source source;
	/* A snapshot reads these two while the rings may be reopened. */
	_Atomic uint64_t cgroup_id;   /* 0 if there is no cgroup in the settings, or was none at that path */
	_Atomic uint64_t clock_epoch; /* in which it was opened */
	uint64_t planned_size;        /* what MemoryMax allows */
	uint64_t ring_size;           /* less, if the kernel would not give that */
	struct error shortage;        /* why not */
	size_t cpu_count;
	struct source_cpu *cpus; /* in ascending order; NULL unless it is open */
	struct ring_monitor monitor;
};

/* Probes the source, and opens nothing. */
int ring_set_new(const struct source_ops *ops, const struct source_settings *settings, struct ring_set **set,
		 struct error *error);
/* Starts recording, at ring_size, on all CPUs or none. */
int ring_set_open(struct ring_set *set, struct error *error);
/*
 * Has an open set record these CPUs. Those that it has keep their history, unless they are stale. After a
 * failure it can only be closed.
 */
int ring_set_change_cpus(struct ring_set *set, const struct cpu_mask *cpus, const struct cpu_mask *stale);
/*
 * Gives each CPU a new event, for the cgroup that has the path now, and keeps the history. Rings of records
 * may be copied meanwhile, and it may be tried again after a failure. A trace must be left alone meanwhile,
 * and can then only be closed; it keeps no history if it is stale.
 */
int ring_set_reopen(struct ring_set *set, enum hole_cause cause, struct error *error);
/*
 * Copies one CPU's rings, and sets those streams in `taken`. They lie in the set's own memory, which the next
 * such copy overwrites; or else in spares, which are the caller's even after a failure.
 */
int ring_set_copy(struct ring_set *set, size_t index, bool frozen, bool spare,
		  struct ring_copy taken[STREAM_KINDS]);
/* Whether its trace is from before a suspend, which stops the hardware and restarts its clock. */
bool ring_set_is_stale(const struct ring_set *set);
/* Whether another program has the PMU of a set that is not open. */
bool ring_set_is_taken(const struct ring_set *set);
void ring_set_close(struct ring_set *set);
void ring_set_free(struct ring_set *set);
DEFINE_CLEANUP(struct ring_set *, ring_set_free)

/* Whether both would record the same, given the same room. */
bool ring_set_equal(const struct ring_set *a, const struct ring_set *b);
/* Bytes of one copy of the rings, on all CPUs, at ring_size. */
uint64_t ring_set_copy_size(const struct ring_set *set);
/* Bytes of rings and copies, on all CPUs, at ring_size. */
uint64_t ring_set_memory(const struct ring_set *set);
