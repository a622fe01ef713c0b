/* What the recorder's BPF programs tell of a thread's cgroup, as it lies in a sideband ring. */
#pragma once

#include "common/format/journal/module-event.h"

/* A cgroup that is deeper, or has a longer path, stays without one. */
enum { CGROUP_DEPTH_MAX = 32, CGROUP_PATH_MAX = 2048, CGROUP_UNNAMED = -1 };

/* The RAW of a sample of MODULE_SAMPLE_TYPE. */
struct cgroup_event {
	uint32_t tracepoint; /* 0, which is the id of none */
	uint32_t type;       /* JOURNAL_MEMBERSHIP */
	int32_t pid, tid, ns_pid, ns_tid;
	uint64_t cgroup_id;
	uint32_t change;
	int32_t names_size; /* or CGROUP_UNNAMED */
	char names[];       /* each terminated, from the cgroup's own up to that of the root's child */
};

/*
 * Appends a JOURNAL_MEMBERSHIP, after a JOURNAL_CGROUP if the event has names. `names` has as many bytes as
 * it says. Returns 0, -EBADMSG or -ENOMEM.
 */
int cgroup_event_append(const struct cgroup_event *event, const char *names, uint64_t time,
			struct buffer *journal);
/* The same for a sample. Returns 1, 0 for another kind of sample, or a negative errno. */
int cgroup_event_to_journal(const struct perf_event_header *sample, struct buffer *journal);
