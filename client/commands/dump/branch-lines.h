/* The text of branches in `dump --branches`. Few branches make up most of a trace, so it is kept. */
#pragma once

#include "client/commands/dump/dump.h"

struct branch_lines;

/* free() ends it. */
int branch_lines_new(struct reading *reading, struct branch_lines **lines);
/* A hint that this branch comes soon. */
void branch_lines_expect(struct branch_lines *lines, int32_t pid, uint64_t from, uint64_t to);
/* Writes "FROM => TO  TASK KIND PLACE => PLACE". `kind` is a constant, and is told by its address. */
char *put_branch(char *at, struct branch_lines *lines, const struct task_name *task, uint64_t time,
		 const char *kind, uint64_t from, uint64_t to);
