#include "daemon/sys/background-job.h"

#include <assert.h>
#include <signal.h>
#include <time.h>

#include "common/base/parallel.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/machine.h"

bool cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock, uint64_t deadline)
{
	uint64_t left = MIN(saturating_sub(deadline, perf_clock_now()), 3600 * NSEC_PER_SEC);
	const struct timespec until = deadline_after(left);

	if (!left)
		return false;
	pthread_cond_clockwait(cond, lock, CLOCK_MONOTONIC, &until);
	return true;
}

static bool is_own_thread(const struct background_job *job)
{
	return job->started && pthread_equal(job->thread, pthread_self());
}

static void *serve(void *argument)
{
	struct background_job *job = argument;
	LOCKED(&job->lock);

	while (!job->stopping) {
		uint64_t ticket = job->requested;

		if (ticket == job->completed) {
			if (!job->due) {
				pthread_cond_wait(&job->changed, &job->lock);
			} else if (!cond_wait_until(&job->changed, &job->lock, job->due)) {
				job->due = 0;
				job->requested++;
			}
			continue;
		}
		pthread_mutex_unlock(&job->lock);
		job->run(job->context);
		pthread_mutex_lock(&job->lock);
		job->completed = ticket;
		pthread_cond_broadcast(&job->changed);
	}
	return NULL;
}

int background_job_start(struct background_job *job, const char *name, void (*run)(void *context),
			 void *context)
{
	sigset_t all, saved;

	*job = (struct background_job){
		.changed = PTHREAD_COND_INITIALIZER,
		.run = run,
		.context = context,
	};
	init_urgent_mutex(&job->lock);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	int r = pthread_create(&job->thread, NULL, serve, job);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	if (r)
		return -r;
	pthread_setname_np(job->thread, name);
	job->started = true;
	return 0;
}

void background_job_wake(struct background_job *job)
{
	LOCKED(&job->lock);

	job->requested++;
	pthread_cond_broadcast(&job->changed);
}

void background_job_wake_at(struct background_job *job, uint64_t time)
{
	LOCKED(&job->lock);

	job->due = time;
	pthread_cond_broadcast(&job->changed);
}

bool background_job_flush(struct background_job *job, uint64_t deadline)
{
	LOCKED(&job->lock);
	uint64_t ticket = ++job->requested;

	assert(!is_own_thread(job));
	job->waiters++;
	pthread_cond_broadcast(&job->changed);
	while (job->completed < ticket && !job->stopping)
		if (!cond_wait_until(&job->changed, &job->lock, deadline))
			break;
	job->waiters--;
	return job->completed >= ticket;
}

void background_job_rest(struct background_job *job, uint64_t duration)
{
	uint64_t deadline = perf_clock_now() + duration;
	LOCKED(&job->lock);

	assert(is_own_thread(job));
	while (!job->stopping && !job->waiters)
		if (!cond_wait_until(&job->changed, &job->lock, deadline))
			break;
}

bool background_job_busy(struct background_job *job)
{
	LOCKED(&job->lock);

	return job->completed < job->requested;
}

bool background_job_stopping(struct background_job *job)
{
	LOCKED(&job->lock);

	return job->stopping;
}

void background_job_stop(struct background_job *job)
{
	if (!job->started)
		return;
	assert(!is_own_thread(job));
	pthread_mutex_lock(&job->lock);
	job->stopping = true;
	pthread_cond_broadcast(&job->changed);
	pthread_mutex_unlock(&job->lock);
	pthread_join(job->thread, NULL);
	job->started = false;
}
