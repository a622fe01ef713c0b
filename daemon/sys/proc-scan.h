/* The tasks and mappings that /proc shows, as journal records. */
#pragma once

#include "common/format/journal/journal.h"

/* A line of /proc/PID/maps. */
struct maps_line {
	uint64_t start, end, offset, device, inode;
	bool readable, writable, executable, shared;
	const char *name; /* in the line; empty if it has none */
};

/* Changes the line. Returns false if it is not one of a maps file. */
bool maps_line_parse(char *line, struct maps_line *parsed);
/* Finds the mapping of our own that starts at address; its name is not kept. */
int maps_find_own(const void *address, struct maps_line *found);

/* Appends a process, its executable mappings and its threads' names. -ESRCH if it has gone. */
int proc_scan_process(int32_t pid, struct buffer *records);
/* Also true of the ancestor itself. */
bool proc_descends_from(int32_t pid, int32_t ancestor);
/* For ranking: the most for a process that is running, and else the CPU time that it has had. */
uint64_t proc_busyness(int32_t pid);
/* Calls visit for each process in turn, until it returns a negative errno. */
int proc_for_each(int (*visit)(void *context, int32_t pid), void *context);
