/* How the kernel tells of modules: by tracepoints, dated exactly, or else by uevents, dated on arrival. */
#pragma once

#include "common/perf-record.h"

enum { MODULE_NAME_SIZE = 64 };

enum module_change {
	MODULE_LOADED,      /* its text is final, and sysfs describes it */
	MODULE_INITIALIZED, /* its init function has returned, so its init text may go */
	MODULE_FREED,       /* none of it runs any more, and its memory is about to be reused */
	MODULE_CHANGES,
};

struct module_event {
	enum module_change change;
	int32_t tid; /* ties MODULE_INITIALIZED, which has no name, to its load; 0 if not known */
	uint64_t time;
	uint64_t init_function;
	char name[MODULE_NAME_SIZE];
};

struct module_tracepoints {
	struct {
		uint64_t id, field_offset;
	} of[MODULE_CHANGES];
};

int module_tracepoints_find(struct module_tracepoints *points);
/* Sends a CPU's events to a forward ring of that CPU. The descriptors are the caller's, also on failure. */
int module_tracepoints_attach(const struct module_tracepoints *points, int cpu, int ring_fd,
			      int fds[MODULE_CHANGES]);
int module_tracepoints_parse(const struct module_tracepoints *points, const struct perf_event_header *sample,
			     struct module_event *event);

/* Returns a socket that does not block. */
int module_uevents_open(void);
/*
 * Appends a struct module_event for each that has come since the last call, which ended at `since`. They tell
 * of a load only once the init function has returned. Fails if some were dropped.
 */
int module_uevents_read(int fd, uint64_t since, struct buffer *events);
