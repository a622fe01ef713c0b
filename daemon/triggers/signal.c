#include "daemon/triggers/signal.h"

#include <signal.h>
#include <stdatomic.h>

#include "daemon/sys/log.h"
#include "daemon/sys/machine.h"

struct signal_trigger {
	struct trigger_queue *queue;
	pthread_t thread;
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
		    info.si_pid != own && trigger_queue_submit(trigger->queue, &usr2, info.si_pid, NULL) < 0)
			log_error("no memory to queue a snapshot for SIGUSR2");
	}
	return NULL;
}

int signal_trigger_new(struct trigger_queue *queue, struct signal_trigger **trigger)
{
	CLEANUP(freep) struct signal_trigger *made = calloc(1, sizeof(*made));

	if (!made)
		return -ENOMEM;
	made->queue = queue;

	int r = start_urgent_thread(&made->thread, "lookback-signal", watch, made);

	if (r >= 0)
		*trigger = TAKE_PTR(made);
	return r;
}

void signal_trigger_free(struct signal_trigger *trigger)
{
	if (!trigger)
		return;
	trigger->stopping = true;
	pthread_kill(trigger->thread, SIGUSR2);
	pthread_join(trigger->thread, NULL);
	free(trigger);
}
