/*
 * The daemon's end of the holder process, which keeps files from vanishing while they wait to be copied. A
 * file without a hold is merely looked for later. Thread-safe, but a ticket is for one thread at a time.
 */
#pragma once

#include "daemon/code/user/hold-protocol.h"

/* All zeros until it is asked for. */
struct hold_ticket {
	uint32_t number, slot, serial, asks;
	uint64_t asked_at; /* of the last request, on the perf clock */
};

struct holds;

int holds_new(struct holds **result);
void holds_free(struct holds *holds);
/* Replaces a holder that has ended. */
void holds_restore(struct holds *holds);

/* Asks for a hold, or for it to cover the mappings made since. Never waits. */
void holds_ask(struct holds *holds, struct hold_ticket *ticket, const struct file_query *query, bool can_wait,
	       void *owner);
/* Tells the owners of what the holder has found to be at risk since the last call. */
void holds_report_risks(struct holds *holds, void (*report)(void *context, void *owner, enum hold_risk risk),
			void *context);
/* Waits for the answer, until a second after it was asked for. */
struct hold holds_await(struct holds *holds, const struct hold_ticket *ticket);
/* Says whether the helper needs the bytes of this version of the file again. */
void holds_note_known(struct holds *holds, const struct hold *hold, bool known);
/* Never waits. */
void holds_release(struct holds *holds, struct hold_ticket *ticket);
