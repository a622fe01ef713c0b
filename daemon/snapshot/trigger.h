/* What asks for a snapshot. */
#pragma once

#include "common/format/manifest.h"
#include "daemon/config/triggers.h"
#include "daemon/snapshot/peek.h"
#include "daemon/snapshot/rotation.h"
#include "daemon/snapshot/victim.h"

enum { PROGRAM_NAME_SIZE = 16 };

struct event_origin {
	uint32_t user;
	char program[PROGRAM_NAME_SIZE];
};

struct trigger {
	char kind[16];    /* "signal", "request", "exit", "crash" */
	char reason[256]; /* for the file's name */
	char detail[512];
	uint64_t size; /* the most to keep of each ring; 0 for all */
	uint64_t time, wall_time;
	struct peek peek;

	/* Of an automatic one. */
	char name[TRIGGER_NAME_MAX + 1];
	struct quota share;
	struct event_origin origin;
	uint64_t incident;
	struct trigger_cause cause;
	bool logged; /* it is the kernel's message with this number */
	uint64_t log_sequence;
	char log_pattern[64]; /* or the kernel may log it, about then, in a line that matches this */
	struct victim victim;
	uint64_t failure; /* see failures.h */
};
