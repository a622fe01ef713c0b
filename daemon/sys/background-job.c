#include "daemon/sys/background-job.h"

#include <signal.h>
#include <time.h>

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

static void *serve(void *argument)
{
	struct chore *chore = argument;
	LOCKED(&chore->lock);

	while (!chore->stopping) {
		uint64_t ticket = chore->requested;

		if (ticket == chore->completed) {
			pthread_cond_wait(&chore->changed, &chore->lock);
			continue;
		}
		pthread_mutex_unlock(&chore->lock);
		chore->run(chore->context);
		pthread_mutex_lock(&chore->lock);
		chore->completed = ticket;
		pthread_cond_broadcast(&chore->changed);
	}
	return NULL;
}

int chore_start(struct chore *chore, const char *name, void (*run)(void *context), void *context)
{
	sigset_t all, saved;

	*chore = (struct chore){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
		.run = run,
		.context = context,
	};
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	int r = pthread_create(&chore->thread, NULL, serve, chore);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	if (r)
		return -r;
	pthread_setname_np(chore->thread, name);
	chore->started = true;
	return 0;
}

void chore_wake(struct chore *chore)
{
	LOCKED(&chore->lock);

	chore->requested++;
	pthread_cond_broadcast(&chore->changed);
}

bool chore_flush(struct chore *chore, uint64_t deadline)
{
	LOCKED(&chore->lock);
	uint64_t ticket = ++chore->requested;

	chore->waiters++;
	pthread_cond_broadcast(&chore->changed);
	while (chore->completed < ticket && !chore->stopping)
		if (!cond_wait_until(&chore->changed, &chore->lock, deadline))
			break;
	chore->waiters--;
	return chore->completed >= ticket;
}

void chore_rest(struct chore *chore, uint64_t duration)
{
	uint64_t deadline = perf_clock_now() + duration;
	LOCKED(&chore->lock);

	while (!chore->stopping && !chore->waiters)
		if (!cond_wait_until(&chore->changed, &chore->lock, deadline))
			break;
}

bool chore_busy(struct chore *chore)
{
	LOCKED(&chore->lock);

	return chore->completed < chore->requested;
}

bool chore_stopping(struct chore *chore)
{
	LOCKED(&chore->lock);

	return chore->stopping;
}

void chore_stop(struct chore *chore)
{
	if (!chore->started)
		return;
	pthread_mutex_lock(&chore->lock);
	chore->stopping = true;
	pthread_cond_broadcast(&chore->changed);
	pthread_mutex_unlock(&chore->lock);
	pthread_join(chore->thread, NULL);
	chore->started = false;
}
