/*
 * How an event stops its own CPU's trace, with no interrupt and no thread. An Intel PT CPU stops tracing when
 * it enters a TraceStop range. Ours are the code of two small BPF programs, and a trigger's program jumps
 * into one through its gate (stop-gate.h) once it has decided that the event counts. So two ranges serve any
 * number of triggers. The trace stays off until its perf event is disabled and enabled.
 */
#pragma once

#include "common/format/manifest.h"

/* A program can jump only to one of its own type. A CPU with one range left gives it to the first. */
enum stop_kind { STOP_AT_PROBE, STOP_AT_TRACEPOINT, STOP_KINDS };

struct trace_stop;

/* An oops and a panic stop the trace from now on, whatever the triggers are: a crash dump may follow. */
int trace_stop_new(struct trace_stop **result, struct error *error);
void trace_stop_free(struct trace_stop *stop);
DEFINE_CLEANUP(struct trace_stop *, trace_stop_free)

/* The rest is thread-safe. */
struct pt_range trace_stop_range(const struct trace_stop *stop, enum stop_kind kind);
/* So many of the first kinds have their range in the trace that is being recorded. */
void trace_stop_set_kinds(struct trace_stop *stop, size_t count);
bool trace_stop_works(const struct trace_stop *stop, enum stop_kind kind);

int stop_gate_set(const struct trace_stop *stop, enum stop_kind kind, int gate, bool open);

/* Readable after a stop, until trace_stop_acknowledge(). */
int trace_stop_fd(const struct trace_stop *stop);
void trace_stop_acknowledge(struct trace_stop *stop);
/* The CPU's latest stop since the last call, on the perf clock; 0 if there was none. */
uint64_t trace_stop_take(struct trace_stop *stop, int cpu);
