/* Messages: to standard error, with the priority in front if the journal reads it. The text is escaped. */
#pragma once

#include <syslog.h>

#include "common/base/util.h"

void log_message(int priority, const char *format, ...) PRINTF_LIKE(2, 3);

#define log_error(...) log_message(LOG_ERR, __VA_ARGS__)
#define log_warning(...) log_message(LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_message(LOG_INFO, __VA_ARGS__)
