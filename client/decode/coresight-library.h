/* OpenCSD, set up for the unframed bytes of one trace unit. */
#pragma once

#include <opencsd/c_api/opencsd_c_api.h>

#include "client/recording.h"

/* With OCSD_CREATE_FLG_FULL_DECODER or OCSD_CREATE_FLG_PACKET_PROC. NULL if it refuses the registers. */
dcd_tree_handle_t coresight_tree_new(const struct trace_unit *unit, int flags, uint8_t *channel);
/* The first alignment packet from `at` on, which is where decoding can start; `end` if there is none. */
uint64_t coresight_find_sync(const uint8_t *trace, uint64_t at, uint64_t end);
int coresight_dump_packets(const struct recording_cpu *cpu, FILE *out);
