#include "gateway/log.h"

#include <stdarg.h>

#include "common/base/text.h"

void log_message(int priority, const char *format, ...)
{
	char text[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (getenv("JOURNAL_STREAM") && !isatty(STDERR_FILENO))
		fprintf(stderr, "<%d>%s\n", priority, TEXT(text));
	else
		fprintf(stderr, "lookback-gateway: %s%s\n", priority == LOG_WARNING ? "warning: " : "",
			TEXT(text));
}
