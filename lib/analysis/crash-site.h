/* Where a process crashed or the kernel oopsed: the instruction, its registers, and the stack from there. */
#pragma once

#include "lib/analysis/crash-path.h"
#include "lib/model/oops.h"

/* A real function. */
struct crash_frame {
	const char *label; /* safe to print */
	const char *symbol;
	const struct mapping *mapping;
	uint64_t address; /* at which it stands; 0 if not known */
	bool is_return;
	const struct call *call; /* NULL unless the trace shows it */
};

/* All zeros is that of a file of something else. */
struct crash_site {
	bool in_kernel;
	struct task_name task;
	int cpu;
	uint64_t time;
	int signal;        /* of a process */
	const char *event; /* of the kernel, if the trace says: "page fault" */
	bool has_address;
	uint64_t address;
	struct crash_registers registers;

	char instruction[256]; /* "" if it is not known, or did not cause the crash */
	uint64_t inputs;       /* its registers; all if it is not known */

	struct crash_frame *frames; /* innermost first */
	size_t frame_count, frame_capacity;
	bool callers_unknown;
	char *texts[OOPS_FRAMES_MAX]; /* labels that only the log gives */
};

/* The state and the path must outlive it. crash_site_done() is needed after a failure too. */
int crash_site_find(struct reader *reader, const struct trigger_state *state, const struct crash_path *path,
		    struct crash_site *site);
struct source_place crash_frame_source(struct reader *reader, const struct crash_site *site,
				       const struct crash_frame *frame);
void crash_site_done(struct crash_site *site);
