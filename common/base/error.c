#include "common/base/error.h"

#include <stdarg.h>

int error_format(struct error *error, int code, bool wrap, const char *format, ...)
{
	struct error cause = {0};
	va_list arguments;

	if (!error)
		return code;
	if (wrap)
		cause = *error;

	errno = -code;
	va_start(arguments, format);
	vsnprintf(error->text, sizeof(error->text), format, arguments);
	va_end(arguments);

	size_t length = strlen(error->text);

	if (wrap)
		snprintf(error->text + length, sizeof(error->text) - length, ": %s",
			 cause.text[0] ? cause.text : strerror(-code));
	return code;
}
