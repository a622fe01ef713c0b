#include "daemon/sys/kernel-log.h"

#include <fcntl.h>
#include <poll.h>
#include <regex.h>

#include "daemon/sys/clock.h"

#define REPORT_WAIT (3 * NSEC_PER_SEC)
/* A message that comes so long after the one before it is of another matter. */
#define REPORT_PAUSE (500 * NSEC_PER_MSEC)
#define REPORT_SIZE_MAX (16 * KIB)

int kernel_log_open(struct error *error)
{
	int fd = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	return fd < 0 ? error_set(error, negative_errno(), "cannot read /dev/kmsg: %m") : fd;
}

/* "PRIORITY,SEQUENCE,MICROSECONDS,FLAGS;TEXT", and then lines for machines. */
static bool parse(struct kernel_message *message)
{
	char *field = strchr(message->record, ','), *text = strchr(message->record, ';');

	if (!field || !text)
		return false;
	/* The kernel keeps the facility 0, in the bits above the level, for itself. */
	message->is_kernels = strtoul(message->record, NULL, 10) >> 3 == 0;
	message->sequence = strtoull(field + 1, &field, 10);
	if (*field != ',')
		return false;
	message->time = strtoull(field + 1, NULL, 10) * NSEC_PER_USEC;
	*strchrnul(text, '\n') = '\0';
	message->text = text + 1;
	return true;
}

int kernel_log_next(int fd, struct kernel_message *message)
{
	for (;;) {
		ssize_t size = read(fd, message->record, sizeof(message->record) - 1);

		if (size < 0 && errno == EPIPE)
			continue;
		if (size <= 0)
			return size == 0 ? -ENODATA : errno == EAGAIN ? 0 : negative_errno();
		message->record[size] = '\0';
		if (parse(message))
			return 1;
	}
}

static bool await_message(int fd, struct kernel_message *message, uint64_t deadline)
{
	while (perf_clock_now() < deadline) {
		int r = kernel_log_next(fd, message);

		if (r != 0)
			return r > 0;
		if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, REPORT_PAUSE / NSEC_PER_MSEC) <= 0)
			break;
	}
	return false;
}

bool kernel_log_find(const char *pattern, uint64_t since, uint64_t *sequence)
{
	CLEANUP(closep) int fd = kernel_log_open(NULL);
	uint64_t deadline = perf_clock_now() + REPORT_WAIT;
	struct kernel_message message;
	regex_t compiled;
	bool found = false;

	if (fd < 0 || regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0)
		return false;
	while (!found && await_message(fd, &message, deadline))
		found = message.is_kernels && regexec(&compiled, message.text, 0, NULL, 0) == 0 &&
			perf_clock_from_scheduler(message.time) >= since;
	regfree(&compiled);
	if (found)
		*sequence = message.sequence;
	return found;
}

static int append_line(struct buffer *text, const struct kernel_message *message)
{
	static const char mark[] = "(from a program) ";
	int r = message->is_kernels ? 0 : buffer_append(text, mark, strlen(mark));

	if (r >= 0)
		r = buffer_append(text, message->text, strlen(message->text));
	return r < 0 ? r : buffer_append(text, "\n", 1);
}

char *kernel_log_report(uint64_t sequence)
{
	CLEANUP(buffer_done) struct buffer text = {0};
	CLEANUP(closep) int fd = kernel_log_open(NULL);
	uint64_t deadline = perf_clock_now() + REPORT_WAIT, last_time = TIME_NEVER;
	struct kernel_message message;

	while (fd >= 0 && text.size < REPORT_SIZE_MAX && await_message(fd, &message, deadline)) {
		if (message.sequence < sequence)
			continue;
		if (message.sequence != sequence++ || saturating_sub(message.time, last_time) > REPORT_PAUSE)
			break;
		last_time = message.time;
		if (append_line(&text, &message) < 0 ||
		    (message.is_kernels && startswith(message.text, "---[ end trace")))
			break;
	}
	return text.size ? strndup((const char *)text.data, text.size) : NULL;
}
