/* A thread that runs one function whenever it is woken, and otherwise costs nothing. */
#pragma once

#include <pthread.h>

#include "common/base/util.h"

struct background_job {
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	void (*run)(void *context);
	void *context;
	uint64_t requested, completed, due;
	unsigned waiters;
	bool started, stopping;
};

/* The thread takes no signals. */
int background_job_start(struct background_job *job, const char *name, void (*run)(void *context),
			 void *context);
/* Has the function run once more, from its start. */
void background_job_wake(struct background_job *job);
/* The same at a time on the perf clock, in place of any that was given before. */
void background_job_wake_at(struct background_job *job, uint64_t time);
/* Wakes it and waits for that run to end. Returns false if the deadline, on the perf clock, came first. */
bool background_job_flush(struct background_job *job, uint64_t deadline);
/* For the function: holds off for a while, or until somebody flushes or stops the job. */
void background_job_rest(struct background_job *job, uint64_t duration);
bool background_job_busy(struct background_job *job);
bool background_job_stopping(struct background_job *job);
/* Waits for the function to return. Waking a stopped job does nothing, and so does stopping it again. */
void background_job_stop(struct background_job *job);

/* Returns false once the deadline, on the perf clock, has passed. */
bool cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock, uint64_t deadline);

static inline pthread_mutex_t *mutex_acquire(pthread_mutex_t *lock)
{
	pthread_mutex_lock(lock);
	return lock;
}

DEFINE_CLEANUP(pthread_mutex_t *, pthread_mutex_unlock)

/* Holds a mutex to the end of the block. */
#define LOCKED(lock) CLEANUP(pthread_mutex_unlockp) UNUSED pthread_mutex_t *locked_ = mutex_acquire(lock)
