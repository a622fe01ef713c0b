#include "daemon/triggers/signal.h"

#include <signal.h>
#include <stdatomic.h>

#include "common/base/parallel.h"
#include "daemon/sys/log.h"
#include "daemon/sys/machine.h"

#define ENDING_WAIT (2 * NSEC_PER_SEC)

/* The one that takes a signal stops CPUs itself, and may be stuck at one. The other then cannot be
 * (freeze.h). */
enum { THREADS = 2 };

struct signal_trigger {
	struct trigger_queue *queue;
	pthread_t threads[THREADS];
	size_t count;
	atomic_bool stopping;
};

/* Not through a signalfd, so that only one system call stands between the signal and the freeze. */
static void *watch(void *argument)
{
	static const struct trigger usr2 = {.kind = "signal", .reason = "signal", .detail = "SIGUSR2"};
	struct signal_trigger *trigger = argument;
	pid_t own = getpid();
	sigset_t signals;
	siginfo_t info;

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR2);
	/* Once it is told to stop, it takes what has come already: its own signal, and one from outside. */
	for (int last_rounds = 2; last_rounds;) {
		bool stopping = trigger->stopping;

		last_rounds -= stopping;
		if (sigtimedwait(&signals, &info, stopping ? &(struct timespec){0} : NULL) > 0 &&
		    info.si_pid != own &&
		    trigger_queue_submit_and_freeze(trigger->queue, &usr2, info.si_pid) < 0)
			log_error("no memory to queue a snapshot for SIGUSR2");
	}
	return NULL;
}

int signal_trigger_new(struct trigger_queue *queue, struct signal_trigger **trigger)
{
	struct signal_trigger *made = calloc(1, sizeof(*made));

	if (!made)
		return -ENOMEM;
	made->queue = queue;
	for (; made->count < THREADS; made->count++) {
		int r = start_urgent_thread(&made->threads[made->count], "lookback-signal", watch, made);

		if (r < 0) {
			signal_trigger_free(made);
			return r;
		}
	}
	*trigger = made;
	return 0;
}

void signal_trigger_stop(struct signal_trigger *trigger)
{
	if (atomic_exchange(&trigger->stopping, true))
		return;
	for (size_t i = trigger->count; i-- > 0;) {
		pthread_kill(trigger->threads[i], SIGUSR2);
		if (thread_joins_within(trigger->threads[i], ENDING_WAIT))
			trigger->threads[i] = trigger->threads[--trigger->count];
	}
}

void signal_trigger_free(struct signal_trigger *trigger)
{
	if (!trigger)
		return;
	signal_trigger_stop(trigger);
	while (trigger->count)
		pthread_join(trigger->threads[--trigger->count], NULL);
	free(trigger);
}
