/* How the kernel tells of modules: by tracepoints, dated exactly, or else by uevents, dated on arrival. */
#pragma once

#include "common/format/journal/module-event.h"

/* Opens an event whose samples go to a forward ring of its CPU. The descriptor is the caller's, also on
 * failure. */
int sideband_event_open(uint32_t type, uint64_t config, int cpu, int ring_fd, bool wakes, int *fd);

int module_tracepoints_find(struct module_tracepoints *points);
/* The same for each of the tracepoints. */
int module_tracepoints_attach(const struct module_tracepoints *points, int cpu, int ring_fd,
			      int fds[MODULE_CHANGES]);

/* The same records from BPF programs. Another tool's program can keep a hit from perf events, but not from
 * them. */
struct module_programs {
	int outputs; /* see bpf-outputs.h */
	int events[MODULE_CHANGES];
};

#define MODULE_PROGRAMS_INIT                                                                                 \
	{                                                                                                    \
		.outputs = -1, .events = { -1, -1, -1 }                                                      \
	}

/* Once outputs is connected. module_programs_close() is needed after a failure too. */
int module_programs_start(struct module_programs *programs, const struct module_tracepoints *points);
void module_programs_close(struct module_programs *programs);

/*
 * Appends a struct journal_module for each that has come since the last call, which ended at `since`. They
 * tell of a load only once the init function has returned. Fails if some were dropped.
 */
int module_uevents_read(int fd, uint64_t since, struct buffer *events);
