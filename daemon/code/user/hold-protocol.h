/*
 * What the daemon and its holder process share. The daemon sends requests as datagrams, and the holder
 * answers in shared memory, so that neither ever waits for the other to read.
 */
#pragma once

#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>

#include "daemon/code/user/helper-protocol.h"

#define HOLDER_ARGUMENT "--internal-hold-helper"

enum { HOLDER_SOCKET_FD = HELPER_SOCKET_FD, HOLDER_TABLE_FD = HELPER_FRAMES_FD };
enum { HOLD_SLOTS = 2048, HOLD_KNOWN_KEYS = 4093 };

/* What the holder has of a file. */
struct hold {
	enum hold_kind {
		HOLD_NOTHING,
		HOLD_FILE,  /* a descriptor, which is in the way of no umount */
		HOLD_BYTES, /* a copy in a memfd */
		HOLD_FACTS, /* no more, since the daemon knows this version */
	} kind;
	struct held_file place;
	struct file_identity bytes; /* of the memfd */
	struct file_facts facts;    /* run_by only if that vouches for the content */
	uint64_t key;               /* of this version of the file */
	uint64_t checked_at;        /* wall-clock time */
	uint64_t covers;            /* the asked_at of the last request that found this version */
};

enum hold_risk {
	RISK_NONE,
	RISK_COSTLY,  /* the hold takes memory, or keeps a deleted file */
	RISK_EXPOSED, /* there is no hold, and the file goes with its mount */
};

static inline enum hold_risk hold_risk_of(const struct hold *hold)
{
	if (hold->kind == HOLD_NOTHING)
		return hold->key && !hold->facts.on_root_mount ? RISK_EXPOSED : RISK_NONE;
	return hold->kind == HOLD_BYTES || hold->facts.deleted ? RISK_COSTLY : RISK_NONE;
}

static inline bool hold_is_settled(const struct hold *hold)
{
	return file_time_is_settled(hold->facts.stamp.ctime, hold->checked_at);
}

struct hold_slot {
	_Atomic uint32_t ticket;   /* the daemon's: the serial of the first request, or 0 to let go */
	_Atomic uint32_t answered; /* a futex: the serial of the request that `hold` answers */
	_Atomic enum hold_risk risk;
	struct hold hold;
};

struct hold_table {
	_Atomic uint32_t changes; /* a futex: there is something to let go of, or to copy */
	_Atomic uint32_t answers, risks;
	_Atomic uint64_t known[HOLD_KNOWN_KEYS]; /* the daemon's, by the remainder of the key */
	struct hold_slot slots[HOLD_SLOTS];
};

/* A later one with the same ticket asks whether the file is still as it was. */
struct hold_request {
	uint32_t slot, ticket, serial;
	bool can_wait;
	uint64_t asked_at;
	struct file_query query; /* sent only as far as its path goes */
};

static inline void futex_wake_all(_Atomic uint32_t *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

static inline void futex_wait(_Atomic uint32_t *word, uint32_t value, uint64_t duration)
{
	struct timespec timeout = {(time_t)(duration / NSEC_PER_SEC), (long)(duration % NSEC_PER_SEC)};

	syscall(SYS_futex, word, FUTEX_WAIT, value, duration == TIME_NEVER ? NULL : &timeout);
}

_Noreturn void holder_main(void);
