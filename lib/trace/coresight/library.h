/* OpenCSD, set up for the unframed bytes of one trace unit. */
#pragma once

#include <opencsd/c_api/opencsd_c_api.h>

#include "common/base/library.h"
#include "lib/trace/format.h"

// clang-format off
#define OPENCSD_FUNCTIONS(F) \
	F(ocsd_, create_dcd_tree) F(ocsd_, destroy_dcd_tree) F(ocsd_, dt_add_callback_mem_acc) \
	F(ocsd_, dt_attach_packet_callback) F(ocsd_, dt_create_decoder) F(ocsd_, dt_process_data) \
	F(ocsd_, dt_set_gen_elem_outfn) F(ocsd_, pkt_str)
// clang-format on

extern struct opencsd {
	OPENCSD_FUNCTIONS(LIBRARY_POINTER)
} opencsd;

/* Before `opencsd`, a tree or a list of packets is used. */
int opencsd_load(struct error *error);

/* With OCSD_CREATE_FLG_FULL_DECODER or OCSD_CREATE_FLG_PACKET_PROC. NULL if it refuses the registers. */
dcd_tree_handle_t coresight_tree_new(const struct trace_unit *unit, int flags, uint8_t *channel);
/* The first alignment packet from `at` on, which is where decoding can start; `end` if there is none. */
uint64_t coresight_find_sync(const uint8_t *trace, uint64_t at, uint64_t end);
int coresight_list_packets(const struct recording *recording, const struct recording_cpu *cpu,
			   const struct packet_visitor *visitor);
