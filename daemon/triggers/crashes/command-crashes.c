#include "daemon/triggers/crashes/command-crashes.h"

#include "daemon/sys/clock.h"
#include "daemon/sys/log.h"
#include "daemon/triggers/watcher.h"

struct command_crashes {
	struct trigger_queue *queue;
	struct trigger_config config;
	struct watcher *watcher;
	struct event *readable;
	struct rate_limit limit; /* for the descendants: a test suite may crash them by the hundred */
	bool command_has_crashed;
};

static void close_watcher(struct command_crashes *crashes)
{
	if (crashes->watcher)
		crashes->watcher->ops->close(crashes->watcher);
	free(TAKE_PTR(crashes->watcher));
}

static int open_watcher(struct command_crashes *crashes, const struct watcher_ops *ops, pid_t command,
			struct error *error)
{
	close_watcher(crashes);
	crashes->watcher = calloc(1, ops->size);
	if (!crashes->watcher)
		return error_set(error, -ENOMEM, "%m");
	*crashes->watcher =
		(struct watcher){.ops = ops, .config = &crashes->config, .poll.fd = -1, .command = command};
	return ops->open(crashes->watcher, error);
}

static bool deserves_snapshot(struct command_crashes *crashes, struct trigger *hit)
{
	if (hit->cause.pid == crashes->watcher->command) {
		bool is_first = !crashes->command_has_crashed;

		crashes->command_has_crashed = true;
		return is_first;
	}

	struct rate_verdict verdict = rate_limit_judge(&crashes->limit, &hit->origin, perf_clock_now());

	if (verdict.worth_logging)
		log_info("%s: no snapshot, because of %s", hit->detail, verdict.refusal);
	hit->incident = verdict.incident;
	return !verdict.refusal;
}

bool command_crashes_catch_up(struct command_crashes *crashes)
{
	while (crashes) {
		struct trigger hit = {.kind = "crash", .reason = "crash"};

		if (crashes->watcher->ops->next(crashes->watcher, &hit, NULL) <= 0)
			return crashes->command_has_crashed;
		if (deserves_snapshot(crashes, &hit) &&
		    trigger_queue_submit(crashes->queue, &hit, 0, NULL) < 0)
			log_error("no memory to queue a snapshot of a crash");
	}
	return false;
}

static void on_readable(evutil_socket_t fd UNUSED, short what UNUSED, void *crashes)
{
	command_crashes_catch_up(crashes);
}

int command_crashes_new(struct event_base *base, struct trigger_queue *queue, pid_t command,
			struct command_crashes **result, struct error *error)
{
	CLEANUP(command_crashes_freep) struct command_crashes *crashes = calloc(1, sizeof(*crashes));

	if (!crashes)
		return error_set(error, -ENOMEM, "%m");
	crashes->queue = queue;
	crashes->limit.burst = 3;
	crashes->limit.interval = 600 * NSEC_PER_SEC;
	crashes->limit.hold_off = NSEC_PER_SEC;

	int r = open_watcher(crashes, &process_crash_watcher, command, error);

	if (r < 0) {
		log_debug("the command's crashes are found by its page faults: %s", error->text);
		r = open_watcher(crashes, &page_fault_watcher, command, error);
	}
	if (r < 0)
		return r;
	crashes->readable =
		event_new(base, crashes->watcher->poll.fd, EV_READ | EV_PERSIST, on_readable, crashes);
	if (!crashes->readable || event_add(crashes->readable, NULL) < 0)
		return error_set(error, -ENOMEM, "%m");
	*result = TAKE_PTR(crashes);
	return 0;
}

void command_crashes_free(struct command_crashes *crashes)
{
	if (!crashes)
		return;
	if (crashes->readable)
		event_free(crashes->readable);
	close_watcher(crashes);
	free(crashes);
}
