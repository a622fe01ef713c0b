/*
 * How often one trigger fires. Each program of each user has the whole burst, under larger bounds for a user
 * and for the machine. Events that belong to no program all count as one.
 */
#pragma once

#include "daemon/snapshot/trigger.h"

enum { BURSTS_OF_A_USER = 3, BURSTS_OF_THE_MACHINE = 10, ALLOWANCES_MAX = 256 };

struct allowance {
	struct event_origin origin;
	uint64_t seen_at, interval_start, fired, logged;
	uint64_t hold_off_until, incident; /* a program's only */
};

/* Set the first three, and leave the rest zeros. Times are in ns. */
struct rate_limit {
	uint64_t burst, interval;
	uint64_t hold_off; /* events that follow a firing so closely are in its snapshot */
	struct allowance machine, users[ALLOWANCES_MAX], programs[ALLOWANCES_MAX];
};

struct rate_verdict {
	const char *refusal; /* NULL if it may fire */
	uint64_t incident;   /* if it may: not 0, and the same for an event and its repeats */
	bool worth_logging;  /* if not: false in a flood */
	/* Until when the next event would be refused: of this program, of any of this user's, and of any at
	 * all. */
	uint64_t retry_at, user_retry_at, machine_retry_at;
};

struct rate_verdict rate_limit_judge(struct rate_limit *limit, const struct event_origin *origin,
				     uint64_t now);
