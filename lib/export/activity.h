/* The timeline as pictures need it: for each chosen CPU, lanes of named stretches that do not overlap. */
#pragma once

#include "lib/analysis/names.h"
#include "lib/analysis/timeline.h"

enum lane_kind { LANE_TASKS, LANE_INTERRUPTS, LANE_GAPS, LANE_KINDS };

struct stretch {
	struct time_span span;
	struct name *name;   /* of the thread or the interrupt, or the gap's cause and detail */
	struct task_id task; /* in LANE_TASKS */
};

struct lane {
	struct stretch *stretches;
	size_t count, capacity;
};

struct cpu_activity {
	int cpu;
	struct time_span window; /* what the trace or the samples cover, within --last; all 0 if nothing */
	uint64_t switches_from;  /* who ran before then is not known */
	struct lane lanes[LANE_KINDS];
};

struct activity {
	struct reading *reading;
	struct names *names;
	struct timeline timeline;
	struct time_span span; /* of all windows, and the trigger */
	struct cpu_activity *cpus;
	size_t cpu_count;
};

/* activity_done() is needed after a failure too. */
int activity_collect(struct reading *reading, struct names *names, struct activity *activity);
void activity_done(struct activity *activity);

enum { STRETCH_TEXT_MAX = LABEL_MAX };

/* Its name, with a task's id. Returns out. */
const char *stretch_text(const struct stretch *stretch, char out[static STRETCH_TEXT_MAX]);
