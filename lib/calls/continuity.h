/* Whether a thread can have run unseen between two of its appearances in the trace. */
#pragma once

#include "lib/model/switch-index.h"

struct continuity {
	struct switch_index switches;
	uint64_t *seen_since; /* by CPU index: since when its trace has had no gap; TIME_NEVER in one */
	uint64_t blind_until; /* before this, some CPU has neither trace nor switch records */
};

int continuity_init(struct continuity *continuity, const struct recording *recording);
/* Once, with the time at which the oldest trace begins: no thread is seen to leave before that. */
int continuity_gather(struct continuity *continuity, const struct recording *recording, uint64_t since);
void continuity_done(struct continuity *continuity);

/* At the start of a replay, for each CPU: when its trace begins, or TIME_NEVER. */
void continuity_start(struct continuity *continuity, const struct recording *recording, size_t cpu_index,
		      uint64_t time);
bool continuity_holds(const struct continuity *continuity, int32_t tid, struct time_span away);
