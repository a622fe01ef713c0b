#include "daemon/triggers/signal.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include "daemon/log.h"
#include "daemon/machine.h"

struct signal_trigger {
	struct trigger_queue *queue;
	int signal_fd, stop_fd;
	pthread_t thread;
};

static void *watch(void *argument)
{
	static const struct trigger usr2 = {.kind = "signal", .reason = "signal", .detail = "SIGUSR2"};
	struct signal_trigger *trigger = argument;
	struct pollfd fds[] = {{.fd = trigger->signal_fd, .events = POLLIN},
			       {.fd = trigger->stop_fd, .events = POLLIN}};

	while (!fds[1].revents) {
		struct signalfd_siginfo info;

		poll(fds, ARRAY_SIZE(fds), -1);
		if (read(trigger->signal_fd, &info, sizeof(info)) == sizeof(info) &&
		    trigger_queue_submit(trigger->queue, &usr2, (pid_t)info.ssi_pid, NULL) < 0)
			log_error("no memory to queue a snapshot for SIGUSR2");
	}
	return NULL;
}

static void release(struct signal_trigger *trigger)
{
	closep(&trigger->signal_fd);
	closep(&trigger->stop_fd);
	free(trigger);
}

int signal_trigger_new(struct trigger_queue *queue, struct signal_trigger **trigger)
{
	struct signal_trigger *new = calloc(1, sizeof(*new));
	sigset_t signals;
	int r;

	if (!new)
		return -ENOMEM;
	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR2);
	new->queue = queue;
	new->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	new->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (new->signal_fd < 0 || new->stop_fd < 0)
		r = negative_errno();
	else
		r = start_urgent_thread(&new->thread, "lookback-signal", watch, new);
	if (r < 0) {
		release(new);
		return r;
	}
	*trigger = new;
	return 0;
}

void signal_trigger_free(struct signal_trigger *trigger)
{
	if (!trigger)
		return;
	eventfd_write(trigger->stop_fd, 1);
	pthread_join(trigger->thread, NULL);
	release(trigger);
}
