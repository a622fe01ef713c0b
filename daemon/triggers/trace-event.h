/* A tracepoint, as tracefs describes it. */
#pragma once

#include <event-parse.h>
#include <linux/perf_event.h>

#include "common/base/error.h"

/* All zeros until it is read. */
struct trace_event {
	struct tep_handle *parser;
	struct tep_event *format;
	struct perf_event_attr attr;
};

/* name is GROUP:NAME. trace_event_done() is needed after a failure too. */
int trace_event_read(struct trace_event *event, const char *name, struct error *error);
void trace_event_done(struct trace_event *event);

/*
 * Returns the descriptor of an event that records nothing. A program that is set on it runs on every CPU
 * until it is closed. Fails if the kernel refuses the filter, which may be empty and is of no effect.
 */
int trace_event_open(const struct trace_event *event, const char *filter, struct error *error);
int trace_event_set_program(int fd, int program, struct error *error);
/* All of the above, for a program that needs no field's place. */
int trace_event_attach(const char *name, int program, struct error *error);
