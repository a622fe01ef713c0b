/* ExecOnSnapshot=: hands each finished file to a command, one at a time, on a thread of its own. */
#pragma once

#include <jansson.h>
#include <limits.h>

#include "common/error.h"

enum { HOOK_WORDS_MAX = 64 };

struct hook_command {
	char words[PATH_MAX]; /* each ends in a NUL */
	size_t count;
};

/* Splits a line at blanks. Quotes keep blanks, and no other character is special. */
int hook_command_parse(const char *line, struct hook_command *command, struct error *error);

struct hook;

int hook_new(struct hook **hook);
/* Hands over the files that still wait, for at most one timeout in all. */
void hook_free(struct hook *hook);

/* An empty line runs nothing. timeout is in ns. */
void hook_configure(struct hook *hook, const char *line, uint64_t timeout);
/* Never waits. */
void hook_submit(struct hook *hook, const char *path, const char *trigger, const char *detail);
/* {run, failed, dropped} */
json_t *hook_status(struct hook *hook);
