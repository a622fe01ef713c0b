/* Type=kernel-log: a message matches a pattern. */
#include <regex.h>

#include "daemon/sys/clock.h"
#include "daemon/sys/kernel-log.h"
#include "daemon/sys/log.h"
#include "daemon/triggers/kernel-reports.h"

/* Then the thread sees to its other duties, and comes back. */
enum { MESSAGES_AT_A_TIME = 256 };

struct log_watcher {
	struct watcher base;
	regex_t pattern;
	bool compiled;
	int log_fd;
	struct kernel_reports reports;
};

static void watch_reports(struct log_watcher *watcher)
{
	const struct trigger_config *config = watcher->base.config;
	bool of_warnings = streq(config->name, "warning");

	if (!watcher->base.may_stop || config->pattern_given || !(of_warnings || streq(config->name, "oops")))
		return;

	int r = kernel_reports_open(&watcher->reports, &watcher->base, of_warnings);

	if (r >= 0)
		return;
	kernel_reports_close(&watcher->reports);
	log_warning("the trigger %s cannot stop the trace by itself: %s", config->name, strerror(-r));
}

static int open_log(struct watcher *base, struct error *error)
{
	struct log_watcher *watcher = (struct log_watcher *)base;

	watcher->log_fd = -1;
	watcher->compiled = regcomp(&watcher->pattern, base->config->pattern, REG_EXTENDED | REG_NOSUB) == 0;
	if (!watcher->compiled)
		return error_set(error, -ENOMEM, "%m");
	watcher->log_fd = kernel_log_open(error);
	if (watcher->log_fd < 0)
		return watcher->log_fd;
	if (lseek(watcher->log_fd, 0, SEEK_END) < 0)
		return error_set(error, negative_errno(), "cannot find the end of /dev/kmsg: %m");
	base->poll = (struct pollfd){.fd = watcher->log_fd, .events = POLLIN};
	watch_reports(watcher);
	return 0;
}

static void close_log(struct watcher *base)
{
	struct log_watcher *watcher = (struct log_watcher *)base;

	if (watcher->compiled)
		regfree(&watcher->pattern);
	kernel_reports_close(&watcher->reports);
	closep(&watcher->log_fd);
}

static int next_match(struct watcher *base, struct trigger *hit, struct error *error)
{
	struct log_watcher *watcher = (struct log_watcher *)base;
	struct kernel_message message;

	base->look_at = kernel_reports_await(&watcher->reports);
	for (int i = 0; i < MESSAGES_AT_A_TIME; i++) {
		int r = kernel_log_next(watcher->log_fd, &message);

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
		kernel_reports_attribute(&watcher->reports, hit);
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
