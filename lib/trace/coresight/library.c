#include "lib/trace/coresight/library.h"

/* The bytes come without frames, so any valid one will do. */
enum { TRACE_ID = 0x10, BYTES_AT_ONCE = 1 << 20 };

struct opencsd opencsd;

int opencsd_load(struct error *error)
{
	static const char *const names[] = {OPENCSD_FUNCTIONS(LIBRARY_NAME) NULL};

	return library_load("libopencsd_c_api", OCSD_VER_MAJOR, names, &opencsd, error);
}

dcd_tree_handle_t coresight_tree_new(const struct trace_unit *unit, int flags, uint8_t *channel)
{
	const ocsd_etmv4_cfg etm = {
		.reg_idr0 = unit->trcidr0,
		.reg_idr1 = unit->trcidr1,
		.reg_idr2 = unit->trcidr2,
		.reg_idr8 = unit->trcidr8,
		.reg_configr = unit->trcconfigr,
		.reg_traceidr = TRACE_ID,
		/* From ETMv4.4 on, a CPU may have the branches that authenticate their pointer. */
		.arch_ver = (unit->trcidr1 >> 4 & 15) >= 4 ? ARCH_AA64 : ARCH_V8,
		.core_prof = profile_CortexA,
	};
	const ocsd_ete_cfg ete = {
		.reg_idr0 = unit->trcidr0,
		.reg_idr1 = unit->trcidr1,
		.reg_idr2 = unit->trcidr2,
		.reg_idr8 = unit->trcidr8,
		.reg_devarch = unit->trcdevarch,
		.reg_configr = unit->trcconfigr,
		.reg_traceidr = TRACE_ID,
		.arch_ver = ARCH_AA64,
		.core_prof = profile_CortexA,
	};
	dcd_tree_handle_t tree = opencsd.create_dcd_tree(OCSD_TRC_SRC_SINGLE, 0);

	if (!tree ||
	    opencsd.dt_create_decoder(tree, unit->ete ? OCSD_BUILTIN_DCD_ETE : OCSD_BUILTIN_DCD_ETMV4I, flags,
				      unit->ete ? (const void *)&ete : &etm, channel) == OCSD_OK)
		return tree;
	opencsd.destroy_dcd_tree(tree);
	return NULL;
}

uint64_t coresight_find_sync(const uint8_t *trace, uint64_t at, uint64_t end)
{
	static const uint8_t alignment[12] = {[11] = 0x80};
	const uint8_t *found = at < end ? memmem(trace + at, end - at, alignment, sizeof(alignment)) : NULL;

	return found ? (uint64_t)(found - trace) : end;
}

struct packet_list {
	const struct packet_visitor *visitor;
	uint64_t base;
	int result;
};

static void add_packet(struct packet_list *list, uint64_t offset, const char *text)
{
	if (list->result >= 0)
		list->result = list->visitor->visit(list->visitor->context, offset, text);
}

static ocsd_datapath_resp_t take_packet(const void *context, const ocsd_datapath_op_t operation,
					const ocsd_trc_index_t index, const void *packet)
{
	struct packet_list *list = (struct packet_list *)context;
	char text[512];

	if (operation == OCSD_OP_DATA &&
	    opencsd.pkt_str(OCSD_PROTOCOL_ETMV4I, packet, text, sizeof(text)) == OCSD_OK)
		add_packet(list, list->base + index, text);
	return OCSD_RESP_CONT;
}

static int list_fragment(const struct recording_cpu *cpu, const struct trace_fragment *fragment,
			 const struct packet_visitor *visitor)
{
	struct packet_list list = {visitor,
				   coresight_find_sync(cpu->trace->data, fragment->start, fragment->end), 0};
	uint8_t channel;
	dcd_tree_handle_t tree = coresight_tree_new(fragment->unit, OCSD_CREATE_FLG_PACKET_PROC, &channel);

	if (!tree)
		return -EINVAL;
	opencsd.dt_attach_packet_callback(tree, channel, OCSD_C_API_CB_PKT_SINK, (void *)take_packet, &list);
	for (uint64_t at = list.base; at < fragment->end && list.result >= 0;) {
		uint32_t used = 0;
		ocsd_datapath_resp_t response = opencsd.dt_process_data(
			tree, OCSD_OP_DATA, (ocsd_trc_index_t)(at - list.base),
			(uint32_t)MIN(fragment->end - at, BYTES_AT_ONCE), cpu->trace->data + at, &used);

		at += MAX(used, 1U);
		if (!OCSD_DATA_RESP_IS_FATAL(response))
			continue;
		add_packet(&list, at, "error: malformed packet");
		opencsd.dt_process_data(tree, OCSD_OP_RESET, 0, 0, NULL, NULL);
		at = coresight_find_sync(cpu->trace->data, at, fragment->end);
	}
	opencsd.destroy_dcd_tree(tree);
	return list.result;
}

int coresight_list_packets(const struct recording *recording UNUSED, const struct recording_cpu *cpu,
			   const struct packet_visitor *visitor)
{
	int r = 0;

	for (size_t i = 0; i < cpu->fragment_count && r >= 0; i++)
		r = list_fragment(cpu, &cpu->fragments[i], visitor);
	return r;
}
