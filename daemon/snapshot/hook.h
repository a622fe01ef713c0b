/* ExecOnSnapshot=: hands each finished file to a command, one at a time, on a thread of its own. */
#pragma once

#include <jansson.h>

#include "common/base/util.h"

struct hook;

int hook_new(struct hook **hook);
/* Hands over the files that still wait, for at most one timeout in all. */
void hook_free(struct hook *hook);

/* An empty line runs nothing. timeout is in ns. */
void hook_configure(struct hook *hook, const char *line, uint64_t timeout);
/* Pins the file until the command has had it. That waits for the disk, but never for the command. */
void hook_submit(struct hook *hook, const char *path, const char *trigger, const char *detail);
/* Returns once the command has had all the files. */
void hook_wait(struct hook *hook);
/* {run, failed, dropped} */
json_t *hook_status(struct hook *hook);
