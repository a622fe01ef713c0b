/* A CPU's Intel PT trace in memory and in order, with its dated PSB segments. */
#pragma once

#include "client/recording.h"

struct pt_piece {
	size_t start, sync_end, end; /* its PSB+ ends at sync_end */
	uint64_t time;               /* 0 if its PSB+ has none */
	bool is_cut;                 /* nothing but a PSB+ and the mark of trimming */
};

/* All zeros is a trace without segments. */
struct pt_pieces {
	const uint8_t *trace;
	struct pt_piece *items;
	size_t count, capacity;
	struct blob *loaded, *unwrapped;
};

/* Fills an empty list. -EBADMSG if the trace is damaged. */
int pt_pieces_read(const struct recording *recording, const struct recording_cpu *cpu,
		   struct pt_pieces *pieces);
void pt_pieces_done(struct pt_pieces *pieces);
