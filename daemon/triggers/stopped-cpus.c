#include "daemon/triggers/stopped-cpus.h"

#include <bpf/libbpf.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "daemon/sys/clock.h"
#include "daemon/sys/machine.h"

/* From a stop to its trigger's firing, with time for some lines on a serial console. */
#define FIRING_WAIT NSEC_PER_SEC

struct stopped_cpus {
	struct trace_stop *stop;
	struct trigger_queue *queue;
	int end_fd, count;
	pthread_t thread;
	/* More stops do not put a CPU's restart off, but the last has a wait of its own after that. */
	struct stops {
		uint64_t first, last;
	} cpus[];
};

/* Returns when it is next due. */
static uint64_t attend(struct stopped_cpus *stopped, int cpu, uint64_t now)
{
	struct stops *stops = &stopped->cpus[cpu];
	uint64_t time = trace_stop_take(stopped->stop, cpu);

	if (time && trace_stop_works(stopped->stop, STOP_AT_PROBE)) {
		trigger_queue_note_stop(stopped->queue, cpu, time);
		*stops = (struct stops){stops->first ?: time, time};
	}
	while (stops->first && stops->first + FIRING_WAIT <= now) {
		trigger_queue_restart_trace(stopped->queue, cpu, stops->first);
		stops->first = stops->last > stops->first ? stops->last : 0;
	}
	return stops->first ? stops->first + FIRING_WAIT : TIME_NEVER;
}

static void *run(void *argument)
{
	struct stopped_cpus *stopped = argument;
	struct pollfd fds[] = {{.fd = stopped->end_fd, .events = POLLIN},
			       {.fd = trace_stop_fd(stopped->stop), .events = POLLIN}};

	while (!fds[0].revents) {
		uint64_t now = perf_clock_now(), due = TIME_NEVER;

		trace_stop_acknowledge(stopped->stop);
		for (int cpu = 0; cpu < stopped->count; cpu++) {
			uint64_t own = attend(stopped, cpu, now);

			due = MIN(due, own);
		}
		poll(fds, ARRAY_SIZE(fds), due == TIME_NEVER ? -1 : (int)((due - now) / NSEC_PER_MSEC) + 1);
	}
	return NULL;
}

int stopped_cpus_new(struct trace_stop *stop, struct trigger_queue *queue, struct stopped_cpus **result)
{
	int possible = libbpf_num_possible_cpus(), count = MIN(possible, CPUS_MAX);

	if (count < 0)
		return count;

	CLEANUP(freep)
	struct stopped_cpus *stopped = calloc(1, sizeof(*stopped) + count * sizeof(*stopped->cpus));

	if (!stopped)
		return -ENOMEM;
	*stopped = (struct stopped_cpus){
		.stop = stop, .queue = queue, .end_fd = eventfd(0, EFD_CLOEXEC), .count = count};

	int r = stopped->end_fd < 0 ? negative_errno()
				    : start_urgent_thread(&stopped->thread, "lookback-stops", run, stopped);

	if (r < 0)
		closep(&stopped->end_fd);
	else
		*result = TAKE_PTR(stopped);
	return r;
}

void stopped_cpus_free(struct stopped_cpus *stopped)
{
	if (!stopped)
		return;
	eventfd_write(stopped->end_fd, 1);
	pthread_join(stopped->thread, NULL);
	close(stopped->end_fd);
	free(stopped);
}
