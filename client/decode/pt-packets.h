/* Intel PT packets: finding the points to decode from, and setting libipt up for a recording. */
#pragma once

#include <intel-pt.h>

#include "client/gap.h"
#include "common/manifest.h"

enum { PSB_SIZE = 16 };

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

/* With the errata of the CPU that made the trace. */
void pt_configure(struct pt_config *config, const struct pt_info *pt, const uint8_t *trace, size_t size);

DEFINE_CLEANUP(struct pt_packet_decoder *, pt_pkt_free_decoder)

/* Applies an IP packet, which is not suppressed, to the last IP. */
static inline uint64_t pt_update_ip(uint64_t last, enum pt_ip_compression compression, uint64_t payload)
{
	switch (compression) {
	case pt_ipc_update_16:
		return (last & ~0xffffULL) | (payload & 0xffff);
	case pt_ipc_update_32:
		return (last & ~0xffffffffULL) | (payload & 0xffffffff);
	case pt_ipc_update_48:
		return (last & ~0xffffffffffffULL) | (payload & 0xffffffffffff);
	case pt_ipc_sext_48:
		return (uint64_t)((int64_t)(payload << 16) >> 16);
	default:
		return payload;
	}
}
