/* Intel PT packets: finding the points to decode from. This needs no libipt. */
#pragma once

#include "common/format/manifest.h"
#include "lib/model/gap.h"

enum { PSB_SIZE = 16 };

/* Four times the longest PSB period that CPUs offer. It bounds the memory that a segment's events take. */
#define PT_SEGMENT_MAX (256 * KIB)

/* The offset of the first PSB that starts at or after `from`, or size if there is none. */
size_t pt_find_psb(const uint8_t *trace, size_t size, size_t from);

/*
 * What stands where segments were left out: an MNT packet that names it, and an OVF, at which any decoder
 * lets go of the flow.
 */
enum { PT_CUT_SIZE = 13 };
enum pt_cut { PT_CUT_TRIMMED, PT_CUT_LOST, PT_CUTS };
extern const uint8_t pt_cut_marks[PT_CUTS][PT_CUT_SIZE];

/* Why segments are left out, if a mark ends at this offset; else GAP_NONE. */
enum gap_cause pt_cut_before(const uint8_t *trace, size_t offset);

/* A packet of Event Trace or Trigger Tracing, which libipt 2.0 rejects. None of them steers the flow. */
struct pt_event_packet {
	const char *name; /* NULL if the bytes start with none of these */
	size_t size;      /* may be more than there is */
	bool owns_fup;    /* the next FUP only says where the event was */
};

struct pt_event_packet pt_event_packet_at(const uint8_t *bytes, size_t size);

/*
 * If all of the trace ran in a guest, as when a hypervisor traces one, makes it what the guest would have
 * recorded of itself: no PIP has the non-root bit. Returns 0 or -ENOMEM.
 */
int pt_adopt_guest_trace(const struct pt_info *pt, uint8_t *trace, size_t size);
