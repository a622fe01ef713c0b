/* What every command that reads a file shares: opening it, the filters, and reporting its damage. */
#pragma once

#include "client/cli.h"
#include "lib/symbols/symbols.h"

struct view {
	const struct cli *cli;
	char *path;
	struct recording *recording;
	struct debug_info *debug;
	struct symbolizer *symbolizer;
	bool *cpus;     /* by index in the recording: which pass the filter */
	uint64_t since; /* the first time that passes it */
	uint64_t until; /* the last */
	struct error error;
};

/*
 * Opens and verifies the file, and calls print, which returns an exit status or a negative errno (with
 * view->error, if it has more to say). Returns the exit status, which is a failure for a damaged file.
 * On a terminal, what is written to stdout goes through a pager, unless the command has an --output.
 */
int view_run(const struct cli *cli, int (*print)(struct view *view));
/* For one that only counts the samples, or calls samples_sift(). */
int view_run_without_stacks(const struct cli *cli, int (*print)(struct view *view));

/* Fails if some answer so far was "not known" only for want of memory, or because of a limit. */
int view_check(struct view *view);

static inline bool view_has_trace(const struct view *view)
{
	return view->recording->manifest.trace_format != TRACE_NONE;
}

/* Nanoseconds after the trigger. */
static inline int64_t view_time(const struct view *view, uint64_t time)
{
	return (int64_t)(time - view->recording->manifest.trigger.time);
}

/* How far a window reaches back from the trigger; 0 if not at all. */
static inline int64_t view_reach(const struct view *view, struct time_span window)
{
	return window.from ? (int64_t)MIN(saturating_sub(view->recording->manifest.trigger.time, window.from),
					  (uint64_t)INT64_MAX)
			   : 0;
}

/* The index of the CPU with this number; the count of CPUs if the recording has none such. */
size_t view_cpu_index(const struct view *view, int cpu);

/* The task of a CPU's switch, if it is known to have run until the next, or to the end. */
struct task_id view_switched_task(const struct view *view, const struct recording_cpu *cpu, size_t index);

bool view_wants_task(const struct view *view, const struct task_name *name);
/* Names the sample's task, and says whether the sample passes the filters. */
bool view_wants_sample(const struct view *view, const struct perf_sample *sample, struct task_name *name);

/* As the command line asks, for all CPUs, with the progress bar. */
struct flow_options view_flow_options(const struct view *view);

/* Decodes the chosen CPUs one after the other. */
int view_decode(struct view *view, const struct flow_visitor *visitor);
