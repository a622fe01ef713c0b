/* Values that are split into words, with the quotes and escapes of systemd's command lines. */
#pragma once

#include <limits.h>

#include "common/base/error.h"

struct words {
	char text[PATH_MAX]; /* each ends in a NUL */
	size_t count;
};

/* Blanks part words, quotes join them, and a backslash escapes, inside quotes too. Nothing is expanded. */
int words_split(const char *line, struct words *words, struct error *error);
