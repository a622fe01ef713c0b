/* Setting libipt up for a recording. Only for the files that are built with libipt. */
#pragma once

#include <intel-pt.h>

#include "lib/trace/pt/packets.h"

/* With the errata of the CPU that made the trace. */
void pt_configure(struct pt_config *config, const struct pt_info *pt, const uint8_t *trace, size_t size);

DEFINE_CLEANUP(struct pt_packet_decoder *, pt_pkt_free_decoder)

/* Whether it is a PIP that says that a guest runs. */
static inline bool pt_enters_guest(const struct pt_packet *packet)
{
	return packet->type == ppt_pip && packet->payload.pip.nr;
}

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
