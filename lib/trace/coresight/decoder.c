/* Feeds each CPU's fragments of ETMv4 or ETE trace to OpenCSD, in order. */
#include "lib/trace/coresight/flow.h"
#include "lib/trace/coresight/sort.h"
#include "lib/trace/instruction-arm.h"

enum { CHUNK_BYTES = 16 * 1024, FEED_BYTES = 512 };

struct cursor {
	struct coresight_flow flow;
	dcd_tree_handle_t tree;
	size_t next_fragment;
	uint64_t at, end, skipped;
	bool synced;
};

struct coresight_decoder {
	struct decoder decoder;
	struct recording *recording;
	struct thread_owners owners;
	bool skip_ranges;
	struct cursor cursors[];
};

static ocsd_datapath_resp_t take_element(const void *context, const ocsd_trc_index_t index UNUSED,
					 const uint8_t channel UNUSED, const ocsd_generic_trace_elem *element)
{
	coresight_flow_take((struct coresight_flow *)context, element);
	return OCSD_RESP_CONT;
}

static uint32_t read_code(const void *context, const ocsd_vaddr_t address,
			  const ocsd_mem_space_acc_t space UNUSED, const uint32_t size, uint8_t *bytes)
{
	return (uint32_t)coresight_flow_read((struct coresight_flow *)context, address, bytes, size);
}

/* Anew for each fragment, since a reset leaves the code that OpenCSD has cached. */
static bool make_tree(struct cursor *c, const struct trace_unit *unit)
{
	uint8_t channel;

	if (c->tree)
		opencsd.destroy_dcd_tree(c->tree);
	c->tree = coresight_tree_new(unit, OCSD_CREATE_FLG_FULL_DECODER, &channel);
	return c->tree && opencsd.dt_set_gen_elem_outfn(c->tree, take_element, &c->flow) == OCSD_OK &&
	       opencsd.dt_add_callback_mem_acc(c->tree, 0, UINT64_MAX, OCSD_MEM_SPACE_ANY, read_code,
					       &c->flow) == OCSD_OK;
}

static void skip_to_sync(struct cursor *c)
{
	uint64_t sync = coresight_find_sync(c->flow.cpu->trace->data, c->at, c->end);

	if (!c->synced)
		c->skipped += sync - c->at;
	c->synced = c->synced || sync < c->end;
	c->at = sync;
}

static void begin_fragment(struct cursor *c)
{
	const struct trace_fragment *fragment = &c->flow.cpu->fragments[c->next_fragment++];

	c->at = fragment->start;
	c->end = fragment->end;
	coresight_flow_begin(&c->flow, fragment);
	skip_to_sync(c);
	if (c->at == c->end) {
		coresight_flow_gap(&c->flow, GAP_NO_SYNC);
	} else if (!make_tree(c, fragment->unit)) {
		coresight_flow_gap(&c->flow, GAP_DAMAGED);
		c->at = c->end;
	}
}

static void feed(struct cursor *c)
{
	uint32_t used = 0;
	ocsd_datapath_resp_t response =
		opencsd.dt_process_data(c->tree, OCSD_OP_DATA, 0, (uint32_t)MIN(c->end - c->at, FEED_BYTES),
					c->flow.cpu->trace->data + c->at, &used);

	c->flow.chunk->totals.decoded_bytes += used;
	c->at += MAX(used, 1U);
	if (OCSD_DATA_RESP_IS_FATAL(response)) {
		coresight_flow_gap(&c->flow, GAP_BAD_PACKET);
		opencsd.dt_process_data(c->tree, OCSD_OP_RESET, 0, 0, NULL, NULL);
		skip_to_sync(c);
	}
	if (c->at < c->end)
		return;
	opencsd.dt_process_data(c->tree, OCSD_OP_EOT, 0, 0, NULL, NULL);
	coresight_flow_stop(&c->flow);
}

static void finish(struct cursor *c)
{
	const struct recording_cpu *cpu = c->flow.cpu;

	if (cpu->info->unfrozen)
		coresight_flow_gap(&c->flow, GAP_UNFROZEN);
	else if (cpu->fragment_count && !c->flow.said_something)
		coresight_flow_gap(&c->flow, GAP_NO_FLOW);
	c->flow.chunk->last = true;
}

static void start(struct coresight_decoder *own, size_t cpu_index)
{
	struct cursor *c = &own->cursors[cpu_index];

	*c = (struct cursor){
		.tree = c->tree,
		.flow = {.recording = own->recording,
			 .cpu = &own->recording->cpus[cpu_index],
			 .owners = &own->owners,
			 .skip_ranges = own->skip_ranges,
			 .task = {TASK_UNKNOWN, TASK_UNKNOWN}},
	};
}

static int decode(struct decoder *decoder, unsigned thread UNUSED, size_t cpu_index, size_t chunk_index,
		  struct flow_chunk *chunk)
{
	struct coresight_decoder *own = (struct coresight_decoder *)decoder;
	struct cursor *c = &own->cursors[cpu_index];

	if (chunk_index == 0)
		start(own, cpu_index);

	uint64_t first = c->at;

	c->flow.chunk = chunk;
	c->flow.undated = 0;
	while (!chunk->last && c->at - first < CHUNK_BYTES) {
		if (c->at < c->end)
			feed(c);
		else if (c->next_fragment < c->flow.cpu->fragment_count)
			begin_fragment(c);
		else
			finish(c);
	}
	coresight_flow_settle(&c->flow);
	chunk->synced = c->synced && c->flow.said_something;
	chunk->end = c->flow.state;
	chunk->totals.first_sync = c->skipped;
	if (chunk->count)
		chunk->totals.window.from = chunk->events[0].time;
	chunk->totals.window.until =
		c->flow.timed || !c->flow.fragment ? c->flow.time : c->flow.fragment->until;
	return c->flow.out_of_memory ? -ENOMEM : 0;
}

static void decoder_free(struct decoder *decoder)
{
	struct coresight_decoder *own = (struct coresight_decoder *)decoder;

	for (size_t i = 0; i < own->recording->manifest.cpu_count; i++)
		if (own->cursors[i].tree)
			opencsd.destroy_dcd_tree(own->cursors[i].tree);
	thread_owners_done(&own->owners);
	free(own);
}

static int coresight_decoder_new(struct recording *recording, const struct flow_options *options,
				 struct decoder **result, struct error *error)
{
	static const struct decoder_ops ops = {.decode = decode, .free = decoder_free};
	size_t count = recording->manifest.cpu_count;

	if (options->decoder == DECODER_LIBIPT)
		return error_set(error, -EINVAL, "libipt decodes Intel PT, and this trace is CoreSight");

	int r = opencsd_load(error);

	if (r < 0)
		return r;

	struct coresight_decoder *own = calloc(1, sizeof(*own) + count * sizeof(*own->cursors));

	if (!own)
		return error_set(error, -ENOMEM, "cannot start decoding: %m");
	own->decoder.ops = &ops;
	own->recording = recording;
	own->skip_ranges = options->skip_ranges;
	if (thread_owners_init(&own->owners, recording) < 0) {
		decoder_free(&own->decoder);
		return error_set(error, -ENOMEM, "cannot start decoding: %m");
	}
	*result = &own->decoder;
	return 0;
}

const struct format_ops coresight_format = {
	.load_library = opencsd_load,
	.load_disassembler = arm_disassembler_load,
	.prepare = coresight_sort,
	.decoder_new = coresight_decoder_new,
	.list_packets = coresight_list_packets,
	/* What comes before a fragment's first timestamp has the time of that. */
	.dates_late = true,
};
