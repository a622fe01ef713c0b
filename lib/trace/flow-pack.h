/* Flow events in two fifths of their size, for when hundreds of CPUs each hold a chunk. */
#pragma once

#include "lib/trace/flow.h"

/* All zeros is an empty one. */
struct flow_pack {
	uint8_t *bytes;
	size_t size, read;
	uint64_t time, address; /* at which the last event that was read ended */
};

/* Replaces what it held. The events' times must not decrease. Returns 0 or -ENOMEM. */
int flow_pack_fill(struct flow_pack *pack, const struct flow_event *events, size_t count);
/* The next events, at most `room`. Returns how many. */
size_t flow_pack_read(struct flow_pack *pack, struct flow_event *events, size_t room);
void flow_pack_done(struct flow_pack *pack);
