/* A source fills rings on each CPU. It is a table of functions, and knows nothing of threads or files. */
#pragma once

#include <limits.h>

#include "common/base/parse.h"
#include "common/format/manifest.h"
#include "daemon/rings/multiplexing.h"
#include "daemon/rings/ring-copy.h"
#include "daemon/rings/trace-stop.h"
#include "daemon/sys/perf-ring.h"

/* A plain value. Texts are empty if not set. */
struct source_settings {
	struct cpu_mask cpus;
	struct cpu_mask tickless; /* never interrupted for a sample; some may not be among cpus */
	pid_t command;
	char cgroup[PATH_MAX];
	bool kernel, user;
	uint64_t sample_frequency, wait_frequency;
	uint64_t stack_size; /* of the user stack that a sample holds; 0 for none */
	bool precise;
	bool return_compression, cycle_accurate;
	char address_filter[PATH_MAX];
	struct pt_range
		stops[STOP_KINDS]; /* zeros if there are none; else the same for the life of the process */
	char sink[NAME_MAX + 1];
};

/* What a source's CPUs share. */
struct source {
	struct source_settings settings;
	struct scope scope;
	struct perf_event_attr attr;
	uint64_t wanted_size; /* of each ring, where the source knows best; else 0 */
	size_t record_max;    /* the largest record in its backward ring */
	size_t stop_kinds;    /* how many of the settings' stops the trace has */
	void *private;        /* released with free() */
};

struct source_cpu {
	int cpu;
	uint64_t started_at,
		opened_at; /* no record is older than the first, and none since the second is missing */
	enum hole_cause opened_by; /* HOLE_UNKNOWN until capture_date_rings() */
	uint64_t replaced_at;      /* if not 0, what is older is only in the copies */
	enum hole_cause replaced_for;
	uint64_t enabled_at, stopped_at; /* of a trace: when its last enable began, and an event stopped it */
	struct perf_ring ring;
	struct ring_copy copies[STREAM_KINDS];
	struct pace {
		uint64_t period, head, time; /* at the last look */
		uint64_t due;                /* of the next */
		uint64_t next_run;           /* while the event is stopped: for how long it will run then */
		uint64_t credit;             /* stacks that may yet be taken beyond the rate */
	} pace;                              /* of an event whose rate is limited */
	struct health {
		uint64_t fingerprint, switches_head; /* when the trace was last seen to have moved */
		uint64_t interruptions, counted_until;
	} health;
	struct multiplexing multiplexing;
};

/*
 * All CPUs are opened from one thread, and all are frozen before any is copied, as CPUs that share a sink
 * need. freeze, copy and resume run on other threads, for several CPUs at once.
 */
struct source_ops {
	const char *name;
	uint64_t smallest_ring;
	bool probes_cpus; /* what probe finds holds only for the CPUs that it was given */
	bool appends;     /* a new event's trace can be decoded straight after an old one's */

	/* Fills in source, and keeps no hardware. -EINVAL blames the settings, anything else the machine. */
	int (*probe)(struct source *source, struct error *error);
	/* The bytes of each ring that a CPU has at this ring size. sizes starts as zeros. */
	void (*layout)(uint64_t ring_size, uint64_t sizes[STREAM_KINDS]);
	/* Starts recording. -ENOBUFS and -ENOMEM mean that smaller rings might do. */
	int (*open)(struct source *source, struct source_cpu *cpu, uint64_t ring_size, struct error *error);
	void (*close)(struct source_cpu *cpu);

	/* NULL where rings are copied live. Either may block for ever on a CPU that is stuck. */
	int (*freeze)(struct source_cpu *cpu);
	int (*resume)(struct source_cpu *cpu);
	/* Never blocks, and never allocates. */
	void (*copy)(const struct source *source, struct source_cpu *cpu, bool frozen);
	/*
	 * Optional: called from a thread of its own, and again at the latest after the ns that it returns, or
	 * when a ring has passed the wakeup_watermark of the source's attr. It may block as freeze does.
	 */
	uint64_t (*monitor)(const struct source *source, struct source_cpu *cpu);

	int (*describe)(const struct source *source, struct manifest *manifest);
	/* Optional: no decodable part of this trace is older. 0 if that is not known. */
	uint64_t (*trace_start)(const uint8_t *trace, size_t size);
};

extern const struct source_ops intel_pt_source, coresight_source;
/* How many address ranges each CPU has. */
size_t intel_pt_range_count(void);
/* Whether that is the trace to try on this machine. */
bool coresight_is_likely(void);
/* Sampling is three tables, so that the rings of each are sized, and kept over a reload, by themselves. */
extern const struct source_ops sampling_source, switches_source, waits_source;

/* A command's events are enabled by its exec. */
static inline int source_start(const struct source *source, struct source_cpu *cpu, struct error *error)
{
	int r = source->scope.command ? 0 : perf_ring_enable(&cpu->ring);

	return r < 0 ? error_set(error, r, "cannot start recording on CPU %d: %m", cpu->cpu) : 0;
}

static inline void source_close_ring(struct source_cpu *cpu)
{
	perf_ring_close(&cpu->ring);
}

/* For how long a sample ring of this size lasts if every call chain has full depth. */
uint64_t sampling_coverage(const struct source *source, uint64_t ring_size);
#define SAMPLING_WINDOW (30 * NSEC_PER_SEC)
