/* A CPU's Intel PT trace in memory and in order, with its dated PSB segments. */
#pragma once

#include "lib/model/recording.h"

struct pt_piece {
	size_t start, sync_end, end; /* its PSB+ ends at sync_end */
	uint64_t time;               /* 0 if its PSB+ has none */
	bool breaks_off;             /* trace is missing after it, and it ends with a whole packet */
};

/* Whether it only verifies the end of the one before. */
static inline bool pt_piece_is_empty(const struct pt_piece *piece)
{
	return piece->breaks_off && piece->end == piece->sync_end;
}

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
/* Lets go of the bytes of `trace` and keeps the list; and gets them back. */
void pt_pieces_unload(struct pt_pieces *pieces);
int pt_pieces_load(const struct recording *recording, const struct recording_cpu *cpu,
		   struct pt_pieces *pieces);
void pt_pieces_done(struct pt_pieces *pieces);
