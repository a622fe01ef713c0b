/* All the rings that the daemon records into: which sources, how large, and the threads that freeze them. */
#pragma once

#include "daemon/rings/freeze.h"
#include "daemon/rings/hole-log.h"

struct capture_request {
	const struct source_ops *sources[ROLES]; /* those of the trace and the waits may be NULL */
	bool trace_required;                     /* else sampling goes on alone if the trace cannot be had */
	bool waits_required; /* else they are left out beside a trace, or if they cannot be had */
	bool waits_wanted;   /* not even beside a trace, but they need not be had */
	const char *why;     /* there is no source of trace */
	bool paused;         /* that is why */
	struct source_settings settings;
	uint64_t ring_size;      /* of the trace */
	uint64_t memory_max;     /* in all */
	uint64_t memory_taken;   /* of that, by the journal and the sideband rings */
	uint64_t answer_timeout; /* ns that a CPU may take to stop or start */
};

/* All zeros is a capture that records nothing. */
struct capture {
	struct ring_set *sets[ROLES];
	struct freezer *freezer;
	uint64_t wanted[ROLES];   /* the ring sizes, were memory no object */
	uint64_t memory;          /* what counts against memory_max */
	struct ring_set *awaited; /* a trace whose PMU another program has; not open */
	struct error why;         /* there is no trace */
	struct hole_log holes;
	struct recorded_hole blind_records, blind_trace; /* until new events are opened; else zeros */
	struct cpu_mask dated;                           /* the CPUs at the last capture_date_rings() */
	struct cpu_mask wanted_cpus;                     /* those that get rings whenever they are online */
	enum hole_cause no_trace;                        /* what has taken the trace away, if anything has */
};

/*
 * Starts recording, or changes what is recorded; never during a snapshot. Rings whose settings stay the
 * same keep their history. A failure usually changes nothing; if it leaves no freezer, some rings are
 * closed and the capture must be configured again.
 */
int capture_configure(struct capture *capture, const struct capture_request *request, struct error *error);
/* Likewise, where only the request's CPUs have changed. Those in stale have been offline, and start afresh.
 */
int capture_follow_cpus(struct capture *capture, const struct capture_request *request,
			const struct cpu_mask *stale, struct error *error);
/* The events have missed everything since then. That is a hole, until the next two have succeeded. */
void capture_note_blindness(struct capture *capture, uint64_t since, enum hole_cause cause);
/* Even during a snapshot. Like the next, it does nothing unless it is due. */
int capture_reopen_records(struct capture *capture, struct error *error);
/* As capture_configure(). */
int capture_reopen_trace(struct capture *capture, const struct capture_request *request, struct error *error);
/* Whether all events are those of this cgroup. */
bool capture_has_cgroup(const struct capture *capture, uint64_t id);
/* After any change: this is why the rings that are new begin where they do, and why some CPUs are gone. */
void capture_date_rings(struct capture *capture, enum hole_cause cause);
/* Leaves everything to the process's exit while a CPU does not answer. */
void capture_done(struct capture *capture);

/* Fills in the manifest's recorder, formats and layouts, and warns of rings that are smaller than wanted. */
int capture_describe(const struct capture *capture, struct manifest *manifest);

static inline size_t capture_cpu_count(const struct capture *capture)
{
	return capture->sets[ROLE_SAMPLES]->cpu_count;
}

/* Bytes of one copy of all rings. */
uint64_t capture_copy_size(const struct capture *capture);
/* Of a settled copy, or of its absence. index counts the recorded CPUs. */
struct stream_info capture_describe_stream(const struct capture *capture, size_t index, enum stream_kind kind,
					   const struct ring_copy *copy);
