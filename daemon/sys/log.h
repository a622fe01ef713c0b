/* Messages: to the journal under systemd, else to standard error. Thread-safe; the text is escaped. */
#pragma once

#include <syslog.h>

#include "common/base/util.h"

/* Drops messages that are less urgent; LOG_INFO at first. */
void log_set_level(int priority);
void log_message(int priority, const char *format, ...) PRINTF_LIKE(2, 3);
/* With fields by which the journal can be searched. path is NULL, and problem is not, if it failed. */
void log_snapshot(const char *path, const char *trigger, const char *detail, const char *problem);

#define log_error(...) log_message(LOG_ERR, __VA_ARGS__)
#define log_warning(...) log_message(LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_message(LOG_INFO, __VA_ARGS__)
#define log_debug(...) log_message(LOG_DEBUG, __VA_ARGS__)
