/* Type=kernel-log: a message matches a pattern. */
#include <regex.h>

#include "daemon/sys/clock.h"
#include "daemon/sys/kernel-log.h"
#include "daemon/triggers/watcher.h"

/* Then the thread sees to its other duties, and comes back. */
enum { MESSAGES_AT_A_TIME = 256 };

struct log_watcher {
	struct watcher base;
	regex_t pattern;
	bool compiled;
};

static int open_log(struct watcher *base, struct error *error)
{
	struct log_watcher *watcher = (struct log_watcher *)base;

	watcher->compiled = regcomp(&watcher->pattern, base->config->pattern, REG_EXTENDED | REG_NOSUB) == 0;
	if (!watcher->compiled)
		return error_set(error, -ENOMEM, "%m");
	base->poll = (struct pollfd){.fd = kernel_log_open(error), .events = POLLIN};
	if (base->poll.fd < 0)
		return base->poll.fd;
	if (lseek(base->poll.fd, 0, SEEK_END) < 0)
		return error_set(error, negative_errno(), "cannot find the end of /dev/kmsg: %m");
	return 0;
}

static void close_log(struct watcher *base)
{
	struct log_watcher *watcher = (struct log_watcher *)base;

	if (watcher->compiled)
		regfree(&watcher->pattern);
	closep(&base->poll.fd);
}

static int next_match(struct watcher *base, struct trigger *hit, struct error *error)
{
	struct log_watcher *watcher = (struct log_watcher *)base;
	struct kernel_message message;

	for (int i = 0; i < MESSAGES_AT_A_TIME; i++) {
		int r = kernel_log_next(base->poll.fd, &message);

		if (r <= 0)
			return r < 0 ? error_set(error, r, "cannot read /dev/kmsg: %m") : 0;
		/* The built-in patterns stand for what the kernel reports. */
		if (!message.is_kernels && !base->config->pattern_given)
			continue;
		if (regexec(&watcher->pattern, message.text, 0, NULL, 0) != 0)
			continue;
		hit->time = perf_clock_from_scheduler(message.time);
		hit->logged = true;
		hit->log_sequence = message.sequence;
		snprintf(hit->detail, sizeof(hit->detail), "%s", message.text);
		return 1;
	}
	return 0;
}

const struct watcher_ops kernel_log_watcher = {
	.size = sizeof(struct log_watcher),
	.open = open_log,
	.close = close_log,
	.next = next_match,
};
