/*
 * Follows tasks and code: it drains the sideband rings into the journal, and keeps copies of what is mapped.
 * It works on a thread of its own, and every function here may be called from any other.
 */
#pragma once

#include <jansson.h>

#include "common/format/journal/code-uses.h"
#include "common/format/ring-mark.h"
#include "common/format/snapshot-writer.h"
#include "daemon/sys/machine.h"

struct tracker_settings {
	const char *cache;      /* folder */
	uint64_t cache_max;     /* bytes in that folder */
	uint64_t keep_free;     /* bytes on its disk, or KEEP_FREE_AUTO */
	uint64_t object_max;    /* bytes of one object image */
	uint64_t journal_size;  /* all the memory that the journal takes */
	uint64_t sideband_ring; /* bytes for each CPU; a power of two, halved while locked memory is short */
	uint64_t scan_wait;     /* ns for which tracker_new() waits for the scan of /proc */
	pid_t command;          /* if not 0, a child that waits to exec: follow only it and its descendants */
	bool kernel;            /* the kernel is recorded, so its symbols are needed */
	bool kernel_text;       /* it is traced, so its code is needed too */
};

struct tracker;

/* Must be the first call in main(): if this process was started as the helper, it never returns. */
void tracker_run_helper_if_asked(int argc, char **argv);

/*
 * Returns once the sideband rings of all online CPUs are open, and /proc is scanned or scan_wait is over. The
 * rest of the scan, and copying, go on behind.
 */
int tracker_new(const struct tracker_settings *settings, struct tracker **result, struct error *error);
/* Applies cache_max, keep_free, object_max, kernel and kernel_text. The others hold for the tracker's life.
 */
void tracker_update(struct tracker *tracker, const struct tracker_settings *settings);
/* A store_reclaim_function: evicts code that no process has mapped. */
uint64_t tracker_reclaim(void *tracker, dev_t device, uint64_t least, uint64_t most);
void tracker_free(struct tracker *tracker);
DEFINE_CLEANUP(struct tracker *, tracker_free)

int tracker_follow_cpus(struct tracker *tracker, const struct cpu_change *change, struct error *error);
/* As sideband_rings_await_cgroup(). */
uint64_t tracker_await_cgroup(struct tracker *tracker, const char *ending);
/* As sideband_rings_cgroup_made_at(). */
uint64_t tracker_cgroup_made_at(struct tracker *tracker);
/* Journals that a CPU's hardware trace was off. */
void tracker_note_pause(struct tracker *tracker, int cpu, struct time_span span);
/* Figures for `status`: the journal, the cache, lost records. Never waits for a disk. */
json_t *tracker_status(struct tracker *tracker);

/* For a crash dump's reader. */
uint64_t tracker_instance(const struct tracker *tracker);
bool tracker_has_code_in_memory(const struct tracker *tracker);
void tracker_describe(const struct tracker *tracker, struct recorder_facts *facts);
int tracker_mark_rings(struct tracker *tracker, const struct ring_mark *template);

/* Which code a snapshot needs. */
struct code_request {
	struct time_span window; /* from the oldest data in any ring (0 if not known) to the last freeze */
	const struct code_use *uses;
	size_t use_count;
	uint64_t deadline; /* on the perf clock: code that is not ready by then is left out, and marked so */
	uint64_t size_limit;    /* compressed bytes; objects that do not fit are left out, and marked so */
	uint64_t journal_limit; /* likewise; 0 for none */
};

/* The journal and the objects of one snapshot. */
struct code_set;

/* Call it after the freeze, off the event loop. It adds to the manifest's warnings what is missing. */
int tracker_collect(struct tracker *tracker, const struct code_request *request, struct manifest *manifest,
		    struct code_set **set, struct error *error);
const struct buffer *code_set_journal(const struct code_set *set);
int code_set_write_objects(struct code_set *set, struct snapshot_writer *writer);
void code_set_free(struct code_set *set);
DEFINE_CLEANUP(struct code_set *, code_set_free)
