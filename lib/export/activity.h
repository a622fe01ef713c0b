/* The timeline as pictures need it: for each chosen CPU, strips of named stretches that do not overlap. */
#pragma once

#include "lib/analysis/names.h"
#include "lib/analysis/timeline.h"
#include "lib/export/export.h"

enum strip_kind { STRIP_TASKS, STRIP_INTERRUPTS, STRIP_GAPS, STRIP_KINDS };

struct stretch {
	struct time_span span;
	struct name *name;   /* of the thread or the interrupt, or the gap's cause and detail */
	struct task_id task; /* in STRIP_TASKS */
};

struct strip {
	struct stretch *stretches;
	size_t count, capacity;
};

struct cpu_activity {
	int cpu;
	struct time_span window; /* what the trace or the samples cover, within the query; all 0 if nothing */
	uint64_t switches_from;  /* who ran before then is not known */
	struct strip strips[STRIP_KINDS]; /* only during a visit */
};

struct activity {
	const struct export_job *job;
	struct names *names;
	struct manifest manifest; /* with the texts that may be passed on */
	struct timeline timeline;
	struct time_span span; /* of all windows, and the trigger if the query has it */
	struct cpu_activity *cpus;
	size_t cpu_count;
};

/* activity_done() is needed after a failure too. */
int activity_collect(const struct export_job *job, struct names *names, struct activity *activity);
/* Shows each CPU with its strips, which are made for the visit: hundreds of CPUs have too many to keep. */
int activity_visit(const struct activity *activity,
		   void (*visit)(void *context, const struct cpu_activity *cpu), void *context);
void activity_done(struct activity *activity);

enum { STRETCH_TEXT_MAX = LABEL_MAX };

/* Its name, with a task's id. Returns out. */
const char *stretch_text(const struct stretch *stretch, char out[static STRETCH_TEXT_MAX]);
