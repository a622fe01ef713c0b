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
/* Calls visit with the records of each process in turn, until it returns false. */
int proc_scan(bool (*visit)(void *context, struct buffer *records), void *context);
