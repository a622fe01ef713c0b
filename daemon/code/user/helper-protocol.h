/*
 * What the daemon and its helper say to each other, one datagram each way. The helper greets first. A file
 * is taken through the steps in order, as far as the daemon needs; every step but the last leaves the helper
 * holding something, until the next step or HELPER_FORGET, which has no reply.
 */
#pragma once

#include <signal.h>

#include "common/format/digest.h"
#include "common/format/helper-name.h"
#include "daemon/code/probes/plan.h"
#include "daemon/code/user/mapped-file.h"
#include "daemon/code/user/process-memory.h"

#define HELPER_ARGUMENT "--internal-copy-helper"

/* To its process group: ends the parser, whose step then fails with CODE_NOT_COPIED. */
#define HELPER_ABANDON_SIGNAL SIGUSR1

enum { HELPER_WATCH_FD = 0, HELPER_SOCKET_FD = 3, HELPER_FRAMES_FD = 4 };

enum helper_step {
	HELPER_FIND,      /* query -> facts, watch */
	HELPER_FIND_HELD, /* the same for the holder's copy, which is looked for nowhere else, and not watched
			   */
	HELPER_READ,      /* limit -> digest */
	HELPER_COMPRESS,  /* -> frames_size, and the frames in HELPER_FRAMES_FD */
	HELPER_FORGET,
	/* Each of these stands for both HELPER_FIND and HELPER_READ: memory, limit -> digest. */
	HELPER_READ_GENERATED,
	HELPER_READ_NAMES,
	HELPER_READ_VDSO,
	HELPER_READ_WRITABLE, /* the file of the query, as the process has it */
	HELPER_READ_PATCHED,  /* the same, but no digest unless that differs from the file */
	/* A step by itself: probes, and the query's path -> plan. */
	HELPER_PLAN_PROBES,
};

struct helper_request {
	enum helper_step step;
	uint64_t limit;
	struct memory_query memory;
	struct probe_query probes;
	struct file_query query; /* sent only as far as its path goes */
};

struct helper_reply {
	enum code_status status; /* CODE_COPIED if the step succeeded */
	struct file_facts facts;
	int watch; /* its number, or 0 */
	struct digest digest;
	uint64_t frames_size;
	struct probe_plan plan; /* as the parser made it, unchecked */
};
