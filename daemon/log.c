#include "daemon/log.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/stat.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#include "common/text.h"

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

void log_message(int priority, const char *format, ...)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	char raw[1024], text[2048];
	int saved = errno;
	va_list args;

	va_start(args, format);
	vsnprintf(raw, sizeof(raw), format, args);
	va_end(args);

	pthread_once(&once, choose_target);
	if (priority <= level) {
		text_escape(text, sizeof(text), raw);
		if (!to_journal || sd_journal_print(priority, "%s", text) < 0)
			fprintf(stderr, "lookbackd: %s%s\n", priority == LOG_WARNING ? "warning: " : "",
				text);
	}
	errno = saved;
}
