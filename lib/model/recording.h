/* What every input becomes: per-CPU streams, the journal, and code by address and time. */
#pragma once

#include "common/base/blob.h"
#include "common/format/journal/history.h"
#include "common/format/manifest.h"
#include "common/format/object.h"
#include "lib/model/milestones.h"
#include "lib/model/shortage.h"
#include "lib/model/track.h"
#include <pthread.h>

/* A task outside the recorder's PID namespace is not idle, but cannot be told from any other out there. */
enum { TASK_UNKNOWN = -1, TASK_OUTSIDE = -2 };

/* Idle is pid 0 and tid 0. With a tid below 0, so is the pid. */
struct task_id {
	int32_t pid, tid;
};

static inline bool task_is_busy(struct task_id task)
{
	return task.tid > 0 || task.tid == TASK_OUTSIDE;
}

/* The CPU changed to this task at some instant between the two times. */
struct task_switch {
	uint64_t out_time, in_time;
	struct task_id task; /* TASK_UNKNOWN where records are missing, or the task was out of scope */
};

/* What one CoreSight unit wrote between a start and a stop of its sink. It decodes by itself. */
struct trace_fragment {
	uint64_t start, end;  /* in the CPU's trace */
	uint64_t from, until; /* it ran between these times; 0 if not known */
	const struct trace_unit *unit;
	struct task_id task; /* that was running when the sink stopped */
	bool after_loss;
};

/* So many cycles, in so many samples, took this time. */
struct cycle_count {
	uint64_t cycles, samples, time;
};

/* Of a sample's weight. */
enum sample_unit { UNIT_EVENTS, UNIT_CYCLES, UNIT_NANOSECONDS };

struct recording_cpu {
	const struct cpu_info *info;
	struct track tracks[KNOWLEDGE_NAMES]; /* coverage.h reads them */
	struct track nameless;                /* its holes in the names, until the recording has them */
	struct blob *trace;                   /* NULL if there is none */
	/* Ascending offsets at which trace is missing. Each is that of a PSB, or the trace's size. */
	uint64_t *breaks;
	size_t break_count;
	struct trace_fragment *fragments; /* of CoreSight, in order */
	size_t fragment_count, fragment_capacity;
	struct buffer aux_records; /* of CoreSight, until they have been made into those */
	/* In time order and never empty: the first entry has both times 0. */
	struct task_switch *switches;
	size_t switch_count;
	struct perf_sample *samples; /* in time order */
	size_t sample_count;
	struct cycle_count counted;
	size_t samples_left_out;   /* after the first, if not all are kept */
	size_t dropped_size;       /* of the records that samples_visit() reads again */
	struct perf_sample *waits; /* likewise: the stacks of tasks that went to sleep */
	size_t wait_count;
	size_t dropped_wait_size; /* likewise */
	struct buffer wait_times; /* of the waits among those records; the others are preemptions */
	struct blob *sample_records, *wait_records; /* what they point into */
	struct buffer own_chains;                   /* and pointers to the chains that unwinding made */
};

/* What an input format supplies beyond the plain data. */
struct recording_input {
	/* Opens a mapping's image; -ENOENT if the input has none. Called once for a digest, under a lock. */
	int (*open_object)(struct recording_input *input, const struct mapping *mapping,
			   struct object **object);
	/* Checks all of the input, as archive_verify() does. May be NULL. */
	int (*verify)(struct recording_input *input, void (*report)(void *context, const char *what),
		      void *context);
	void (*free)(struct recording_input *input);
	/* Fails if a limit has kept some part from being read. May be NULL. */
	int (*check_limits)(struct recording_input *input, struct error *error);
};

struct recording {
	struct manifest manifest;
	struct buffer journal;
	struct history *history;
	struct milestones milestones;
	struct recording_cpu *cpus; /* as many as the manifest has */
	unsigned asked;             /* the KNOWLEDGE_BIT() of each kind that was to be recorded */
	struct track names;
	struct track all_switches; /* when those of every CPU are known; its holes are joined */
	/* What was found broken, for people. code_find() adds to it, so read it when no decoder runs. */
	char **damage;
	size_t damage_count;
	pthread_mutex_t damage_lock; /* no other lock is taken under it */
	struct shortage shortage;
	_Atomic unsigned demangle_timeouts;
	bool journal_damaged, counts_samples_only, samples_sifted;
	bool dated_late; /* the flow has the time at which its sink stopped, not that at which it ran */
	enum sample_unit sample_unit;
	struct recording_input *input;
	struct object_table *objects;
};

/* Reads all of the input, and adds what is broken to `damage`. Returns 0 or a negative errno. */
int recording_verify(struct recording *recording);
/*
 * Fails if lack of memory or a limit has kept some part from being read so far. Call it once a result is
 * made, and before it is passed on as whole.
 */
int recording_check(const struct recording *recording, struct error *error);
void recording_free(struct recording *recording);
DEFINE_CLEANUP(struct recording *, recording_free)

/* The index of the last switch that was complete at this time. */
size_t recording_switch_at(const struct recording_cpu *cpu, uint64_t time);
/* The first break after this offset in the trace, or UINT64_MAX. */
uint64_t recording_break_after(const struct recording_cpu *cpu, uint64_t offset);

/* For inputs and tests. */

/*
 * Makes a recording whose CPUs have no streams yet. Takes over the manifest, the journal and the input
 * (which may be NULL), also when it fails.
 */
int recording_new(struct manifest *manifest, struct buffer *journal, struct recording_input *input,
		  struct recording **recording);
/* Of several notes that start with the same member's name, the first is kept. */
int recording_note_damage(struct recording *recording, const char *format, ...) PRINTF_LIKE(2, 3);
