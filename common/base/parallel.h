/* A few threads for a row of jobs that do not depend on each other. */
#pragma once

#include <pthread.h>

#include "common/base/util.h"

enum { THREADS_MAX = 64 };

/* 0 wanted means one for each CPU that this process may use. */
unsigned choose_threads(unsigned wanted);
/* Runs the job for each index, on the caller's thread too. Returns 0, or the error of one that failed. */
int parallel_for(unsigned threads, size_t count, int (*job)(void *context, size_t index), void *context);

/* So many ns from now, for a wait on CLOCK_MONOTONIC. */
struct timespec deadline_after(uint64_t wait);
/* Whether the thread ended within so many nanoseconds, and is now joined. */
bool thread_joins_within(pthread_t thread, uint64_t patience);
