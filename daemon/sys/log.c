#include "daemon/sys/log.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/stat.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#include "common/base/text.h"

#define SAVED_MESSAGE_ID "6f1c0d5e8b7a4c3e9d2f41a7b85c60e3"
#define FAILED_MESSAGE_ID "b3a94e27c0d14f68a5e7128f9c4d3b06"

enum { FIELDS_MAX = 16 };

/* A list of them ends in an empty one. */
struct log_field {
	const char *name, *value;
};

static bool to_journal;
static _Atomic int level = LOG_INFO;

/* JOURNAL_STREAM is inherited, so it counts only if it names our own standard error. */
static bool stderr_is_journal(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	char ours[48];
	struct stat st;

	if (!stream || fstat(STDERR_FILENO, &st) < 0)
		return false;
	snprintf(ours, sizeof(ours), "%" PRIu64 ":%" PRIu64, (uint64_t)st.st_dev, (uint64_t)st.st_ino);
	return streq(stream, ours);
}

static void choose_target(void)
{
	to_journal = stderr_is_journal();
}

void log_set_level(int priority)
{
	level = priority;
}

static int send_to_journal(int priority, const struct log_field *fields, const char *text)
{
	const char level_digit[] = {(char)('0' + priority), '\0'};
	const struct log_field own[] = {{"MESSAGE", text}, {"PRIORITY", level_digit}};
	struct iovec parts[FIELDS_MAX];
	size_t count = 0;
	int r = 0;

	for (; count < FIELDS_MAX; count++) {
		const struct log_field *field = count < ARRAY_SIZE(own) ? &own[count] : fields++;
		char *part;

		if (!field->name || (r = asprintf(&part, "%s=%s", field->name, field->value)) < 0)
			break;
		parts[count] = (struct iovec){part, (size_t)r};
	}
	if (r >= 0)
		r = sd_journal_sendv(parts, (int)count);
	while (count)
		free(parts[--count].iov_base);
	return r;
}

PRINTF_LIKE(3, 0)
static void write_entry(int priority, const struct log_field *fields, const char *format, va_list arguments)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	char raw[1024], text[2048];
	int saved = errno;

	vsnprintf(raw, sizeof(raw), format, arguments);
	pthread_once(&once, choose_target);
	if (priority <= level) {
		text_escape(text, sizeof(text), raw);
		if (!to_journal || send_to_journal(priority, fields, text) < 0)
			fprintf(stderr, "%s: %s%s\n", program_invocation_short_name,
				priority == LOG_WARNING ? "warning: " : "", text);
	}
	errno = saved;
}

void log_message(int priority, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	write_entry(priority, &(struct log_field){0}, format, arguments);
	va_end(arguments);
}

PRINTF_LIKE(3, 4)
static void log_with_fields(int priority, const struct log_field *fields, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	write_entry(priority, fields, format, arguments);
	va_end(arguments);
}

void log_snapshot(const char *path, const char *trigger, const char *detail, const char *problem)
{
	const struct log_field fields[] = {{"MESSAGE_ID", path ? SAVED_MESSAGE_ID : FAILED_MESSAGE_ID},
					   {"LOOKBACK_TRIGGER", trigger},
					   {"LOOKBACK_DETAIL", TEXT(detail)},
					   {path ? "LOOKBACK_SNAPSHOT" : NULL, path},
					   {0}};

	if (path)
		log_with_fields(LOG_INFO, fields, "%s: saved %s", detail, path);
	else
		log_with_fields(LOG_ERR, fields, "snapshot failed (%s): %s", detail, problem);
}
