/* What a recording knows, and why it may not know it for some time. */
#pragma once

#include "common/base/util.h"

enum knowledge {
	KNOWLEDGE_TRACE,
	KNOWLEDGE_SAMPLES,
	KNOWLEDGE_SWITCHES,
	KNOWLEDGE_WAITS,
	KNOWLEDGE_NAMES, /* of tasks and code: the journal */
	KNOWLEDGE_KINDS,
};

#define KNOWLEDGE_BIT(kind) (1U << (kind))
#define KNOWLEDGE_ALL (KNOWLEDGE_BIT(KNOWLEDGE_KINDS) - 1)
#define KNOWLEDGE_OF_RINGS (KNOWLEDGE_BIT(KNOWLEDGE_NAMES) - 1)

/* Crash dumps hold these numbers, so a new one goes last. */
enum hole_cause {
	/* Where every recording ends. These only make its span shorter. */
	HOLE_UNKNOWN, /* the file does not say */
	HOLE_START,   /* recording had not begun */
	HOLE_LAPPED,
	HOLE_SIZE, /* --size or MaxSnapshot */
	HOLE_TRIMMED,
	/* From here on, losses. */
	HOLE_RELOAD,
	HOLE_PAUSED,
	HOLE_PMU_BUSY,
	HOLE_HOTPLUG,
	HOLE_SUSPEND,
	HOLE_CGROUP, /* it was made anew, and not recorded yet */
	HOLE_TICKLESS,
	HOLE_LOST, /* the kernel dropped records */
	HOLE_DAMAGED,
	HOLE_JOURNAL,      /* it had no room */
	HOLE_JOURNAL_FULL, /* it had none for one process */
	HOLE_NAMESPACE,
	HOLE_THINNED,
	HOLE_THROTTLED,
	HOLE_MULTIPLEXED,
	HOLE_NO_CODE,
	HOLE_STOPPED,
	HOLE_CAUSES,
};

static inline bool hole_is_loss(enum hole_cause cause)
{
	return cause >= HOLE_RELOAD;
}

enum { HOLE_ALL_CPUS = -1, HOLE_OTHER_CPU = -2 /* one that is not in the file */ };

enum { MANIFEST_HOLES_MAX = 32768 };

struct recorded_hole {
	uint64_t from, until; /* until is excluded, and TIME_NEVER while it lasts */
	int cpu;
	unsigned kinds; /* KNOWLEDGE_BIT()s */
	enum hole_cause cause;
};

/* Stable words: "samples"; "lapped". */
const char *knowledge_name(enum knowledge kind);
const char *hole_cause_name(enum hole_cause cause);
/* A phrase for people: "the ring was overwritten". */
const char *hole_cause_text(enum hole_cause cause);
/* HOLE_UNKNOWN for a word that this release does not know. */
enum hole_cause hole_cause_of(const char *name);
