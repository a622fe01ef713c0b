/*
 * Stands in for the call replay, through the linker's --wrap, so that a view can be judged on calls whose
 * times are chosen. The views read tests/data/format-1.lbk for its trigger and its task names.
 */
#pragma once

#include "tests/unit/test.h"

#include "lib/calls/calls.h"

/* The build names the file, so that the test runs from any folder. */
#ifndef SNAPSHOT
#define SNAPSHOT "tests/data/format-1.lbk"
#endif

/* A script starts on cpu1 at -10 ms in thread 0, sample-program/130, whose callers are unknown. Thread 1 is
 * ?/131. */
void script_use(void (*script)(void));

/* A name that starts with "k:" is the kernel's. */
struct call *enter(const char *name);
struct call *enter_event(enum call_kind kind, const char *name, const char *event);
void leave(void);
void leave_all_unfinished(void);
/* Times are in microseconds. */
void work(uint64_t time);
void call_for(const char *name, uint64_t time);
/* Thread 1 has cpu1 meanwhile. */
void stop_for(uint64_t time, int next_cpu);
void switch_thread(size_t index, int cpu);
void lose_trace(void);

/* Runs lookback with the snapshot as its first argument, and returns standard output and standard error. */
const char *run_lookback(int expected_status, char **argv);
#define RUN(status, command, ...)                                                                            \
	run_lookback(status, (char *[]){"lookback", command, SNAPSHOT, ##__VA_ARGS__, NULL})
