/* The reference decoder: libipt's instruction flow, as flow events. It shares no walking code with ours. */
#include "lib/model/code.h"
#include "lib/symbols/roles.h"
#include "lib/trace/pt/config.h"
#include "lib/trace/pt/format.h"
#include "lib/trace/pt/guest.h"
#include "lib/trace/pt/host-times.h"
#include "lib/trace/pt/instruction-memo.h"

enum { EVENTS_PER_CHUNK = 16384, PSB_PLUS_USUAL = 96, INSTRUCTIONS_WITHOUT_TRACE_MAX = 1 << 20 };

struct reader {
	struct recording *recording;
	const struct recording_cpu *cpu;
	struct pt_insn_decoder *libipt;
	int status; /* libipt's last */
	bool started, loaded;
	uint64_t base, stop; /* libipt has the trace from one break or guest up to the next */
	bool stops_at_guest, in_guest;
	struct guest_syncs unmarked_guests;
	struct instruction_memo *memo;

	struct flow_chunk *chunk;
	bool out_of_memory;
	struct flow_event range; /* being gathered, if it has instructions or waits for its target */
	bool flowing;
	uint64_t time, progress, instructions_since_progress;
	struct task_id task;
	struct code_region code;
	struct gap unreadable; /* why the last read of code failed */
	bool in_user_code;
};

struct libipt_decoder {
	struct decoder decoder;
	struct recording *recording;
	struct reader *readers;
	struct instruction_memo memo;
};

static struct flow_event *add(struct reader *reader, enum flow_kind kind)
{
	static _Thread_local struct flow_event scratch;
	struct flow_event *event = flow_chunk_add(reader->chunk, kind, reader->time);

	reader->out_of_memory = reader->out_of_memory || !event;
	return event ? event : &scratch;
}

static void set_time(struct reader *reader, uint64_t tsc)
{
	const struct tsc_conversion *conversion = &reader->recording->manifest.tsc;

	if (tsc && conversion->mult)
		reader->time = MAX(reader->time, tsc_to_time(conversion, pt_full_tsc(conversion, tsc)));
}

static void follow_switches(struct reader *reader)
{
	struct task_id task = reader->cpu->switches[recording_switch_at(reader->cpu, reader->time)].task;

	if (task.pid == reader->task.pid && task.tid == reader->task.tid)
		return;
	reader->task = task;
	reader->code = (struct code_region){0};
	add(reader, FLOW_TASK)->task = task;
}

static int read_code(uint8_t *buffer, size_t size, const struct pt_asid *asid UNUSED, uint64_t ip,
		     void *context)
{
	struct reader *reader = context;
	uint64_t time = reader->time ? reader->time : reader->recording->manifest.trigger.time;

	if (!code_region_holds(&reader->code, ip, time))
		code_find(reader->recording, reader->task.pid, ip, time, &reader->code);

	int count = code_read(reader->recording, &reader->code, ip, time, buffer, size, NULL);
	enum gap_cause cause = reader->code.cause != GAP_NONE ? reader->code.cause : GAP_NO_CODE;

	reader->unreadable =
		(struct gap){ip, reader->code.region.mapping, count < 0 ? GAP_DAMAGED : cause, false};
	return count > 0 ? count : -pte_nomap;
}

static void end_range(struct reader *reader, uint64_t to)
{
	struct flow_event *range = &reader->range;

	if (range->instructions || range->branch != BRANCH_NONE) {
		range->time = reader->time;
		range->to = range->branch == BRANCH_NONE ? 0 : to;
		*add(reader, FLOW_RANGE) = *range;
		reader->chunk->totals.instructions += range->instructions;
		reader->chunk->totals.branches += range->to != 0;
	}
	*range = (struct flow_event){.kind = FLOW_RANGE, .start = to, .from = to, .flags = range->flags};
}

/* Execution is at ip, which tells where the last instruction went. */
static void reach(struct reader *reader, uint64_t ip)
{
	struct flow_event *range = &reader->range;

	if (!reader->flowing) {
		end_range(reader, ip);
		add(reader, FLOW_BEGIN)->to = ip;
		reader->flowing = true;
		reader->in_guest = false;
	} else if (range->branch == BRANCH_CONDITIONAL && ip == range->from + range->size) {
		range->branch = BRANCH_NONE;
		range->from = ip;
		range->size = 0;
	} else if (range->branch != BRANCH_NONE) {
		end_range(reader, ip);
	}
}

static void stop_flow(struct reader *reader)
{
	end_range(reader, 0);
	reader->flowing = reader->in_user_code = false;
}

static void add_gap(struct reader *reader, struct gap gap)
{
	stop_flow(reader);
	if (gap.cause != GAP_GUEST || !reader->in_guest)
		add(reader, FLOW_GAP)->gap = gap;
	reader->in_guest = gap.cause == GAP_GUEST;
}

/* Returns false for one that is newer than libipt, which takes those for plain ones of some length. */
static bool on_instruction(struct reader *reader, const struct pt_insn *insn)
{
	unsigned mode = insn->mode == ptem_32bit ? FLOW_32BIT : insn->mode == ptem_16bit ? FLOW_16BIT : 0;
	struct instruction instruction = {0};
	struct flow_event *range = &reader->range;
	bool plain = insn->iclass == ptic_other || insn->iclass == ptic_ptwrite;
	int r = instruction_recall(reader->memo, insn->raw, sizeof(insn->raw), mode, &instruction);

	reach(reader, insn->ip);
	if (r < 0 || instruction.size != insn->size || (plain && instruction.branch != BRANCH_NONE))
		return false;
	/* libipt has fewer kinds of branch than we show. */
	if (!plain && instruction.branch == BRANCH_NONE)
		instruction.branch = BRANCH_FAR;
	range->instructions++;
	range->flags = (uint8_t)mode;
	range->branch = instruction.branch;
	range->size = instruction.branch == BRANCH_NONE ? 0 : insn->size;
	range->from = insn->ip + insn->size - range->size;
	reader->in_user_code = !is_kernel_address(reader->recording, insn->ip);
	return true;
}

/* libipt has read on by now, but no further than the PSB+ that follows the mark of a cut. */
static enum gap_cause overflow_cause(const struct reader *reader)
{
	uint64_t offset = 0;

	(void)pt_insn_get_offset(reader->libipt, &offset);
	offset += reader->base;
	for (uint64_t at = saturating_sub(offset, PSB_PLUS_USUAL); at <= offset; at++)
		if (pt_cut_before(reader->cpu->trace->data, at) != GAP_NONE)
			return pt_cut_before(reader->cpu->trace->data, at);
	return GAP_OVERFLOW;
}

static void on_event(struct reader *reader, const struct pt_event *event)
{
	if (event->has_tsc)
		set_time(reader, event->tsc);
	/* From 2.1 on, libipt repeats at each PSB whether tracing is on, ahead of the flow. */
	if (event->status_update)
		return;

	switch (event->type) {
	case ptev_async_branch:
		reach(reader, event->variant.async_branch.from);
		reader->range.branch = BRANCH_INTERRUPT;
		end_range(reader, event->variant.async_branch.to);
		break;
	case ptev_async_disabled:
		reach(reader, event->variant.async_disabled.at);
		reader->range.branch = BRANCH_INTERRUPT;
		stop_flow(reader);
		add(reader, FLOW_END)->to = event->ip_suppressed ? 0 : event->variant.async_disabled.ip;
		break;
	case ptev_disabled:
		stop_flow(reader);
		add(reader, FLOW_END)->to = event->ip_suppressed ? 0 : event->variant.disabled.ip;
		break;
	case ptev_enabled:
		follow_switches(reader);
		if (guest_syncs_is_vcpu(&reader->unmarked_guests, reader->task.tid)) {
			reader->status = -pte_not_supported;
			break;
		}
		reach(reader, event->variant.enabled.ip);
		reader->in_user_code = !is_kernel_address(reader->recording, event->variant.enabled.ip);
		break;
	case ptev_overflow:
		add_gap(reader, (struct gap){.cause = overflow_cause(reader)});
		break;
	default:
		break;
	}
}

/* libipt reads ahead, so in user code its time may already be that of the next task. */
static void read_clock(struct reader *reader)
{
	uint64_t tsc;

	if (reader->in_user_code || pt_insn_time(reader->libipt, &tsc, NULL, NULL) < 0)
		return;
	set_time(reader, tsc);
	follow_switches(reader);
}

static bool is_spinning(struct reader *reader)
{
	uint64_t offset = 0;

	(void)pt_insn_get_offset(reader->libipt, &offset);
	if (offset != reader->progress)
		reader->instructions_since_progress = 0;
	reader->progress = offset;
	return ++reader->instructions_since_progress > INSTRUCTIONS_WITHOUT_TRACE_MAX;
}

static void synchronise(struct reader *reader)
{
	uint64_t offset = 0, size = MIN(reader->stop, reader->cpu->trace->size) - reader->base;

	(void)pt_insn_get_offset(reader->libipt, &offset);
	reader->status = pt_insn_sync_forward(reader->libipt);

	uint64_t sync = size;

	if (reader->status != -pte_eos)
		(void)pt_insn_get_sync_offset(reader->libipt, &sync);
	if (reader->started) {
		reader->chunk->totals.decoded_bytes -= saturating_sub(sync, offset);
	} else {
		reader->chunk->totals.first_sync = sync;
		reader->chunk->totals.decoded_bytes = reader->cpu->trace->size - sync;
	}
	reader->instructions_since_progress = 0;
	read_clock(reader);
}

static enum gap_cause cause_of(int error)
{
	switch (error) {
	case pte_bad_opc:
		return GAP_UNKNOWN_PACKET;
	case pte_bad_packet:
	case pte_bad_context:
		return GAP_BAD_PACKET;
	case pte_bad_insn:
		return GAP_UNKNOWN_INSTRUCTION;
	case pte_not_supported: /* our own word for a thread that may be in its guest */
		return GAP_GUEST;
	default:
		return GAP_MISMATCH;
	}
}

static void on_error(struct reader *reader)
{
	int error = -reader->status;

	if (error == pte_nomap) {
		reach(reader, reader->unreadable.address);
		add_gap(reader, reader->unreadable);
	} else {
		add_gap(reader, (struct gap){.address = error == pte_not_supported ? 0 : reader->range.from,
					     .cause = cause_of(error)});
	}
	synchronise(reader);
}

static void step(struct reader *reader)
{
	if (reader->status < 0) {
		on_error(reader);
	} else if (reader->status & pts_event_pending) {
		struct pt_event event;

		reader->status = pt_insn_event(reader->libipt, &event, sizeof(event));
		if (reader->status >= 0)
			on_event(reader, &event);
	} else {
		struct pt_insn insn = {0};

		read_clock(reader);
		reader->status = pt_insn_next(reader->libipt, &insn, sizeof(insn));
		if (insn.iclass != ptic_error && !on_instruction(reader, &insn))
			reader->status = -pte_bad_insn;
		if (reader->status >= 0 && is_spinning(reader))
			reader->status = -pte_bad_query;
	}
}

/* libipt would take a guest's code and time for the host's, so its trace ends where one begins. */
static int stop_at_guest(struct reader *reader)
{
	const struct pt_clock clock = {.manifest = &reader->recording->manifest,
				       .host_times = reader->unmarked_guests.host_times};
	const struct blob *trace = reader->cpu->trace;
	uint64_t offset = 0, sync = 0;
	struct pt_config config;
	struct pt_packet packet;

	pt_configure(&config, &clock.manifest->pt, trace->data + reader->base,
		     MIN(reader->stop, trace->size) - reader->base);

	CLEANUP(pt_pkt_free_decoderp) struct pt_packet_decoder *packets = pt_pkt_alloc_decoder(&config);

	reader->stops_at_guest = false;
	if (!packets)
		return -ENOMEM;
	while (pt_pkt_sync_forward(packets) >= 0) {
		for (bool in_sync = false; pt_pkt_get_offset(packets, &offset) >= 0 &&
					   pt_pkt_next(packets, &packet, sizeof(packet)) > 0;) {
			sync = packet.type == ppt_psb ? offset : sync;
			in_sync = packet.type == ppt_psb || (in_sync && packet.type != ppt_psbend);
			if (pt_enters_guest(&packet) ||
			    (packet.type == ppt_tsc && pt_clock_is_guests(&clock, packet.payload.tsc.tsc))) {
				reader->stop = reader->base + (in_sync ? sync : offset);
				reader->stops_at_guest = true;
				return 0;
			}
		}
		/* Or the search would start from the first of the PSBs that have been read. */
		(void)pt_pkt_sync_set(packets, sync);
	}
	return 0;
}

static int open_stretch(struct reader *reader, uint64_t base)
{
	const struct blob *trace = reader->cpu->trace;
	struct pt_config config;

	reader->base = base;
	reader->stop = recording_break_after(reader->cpu, base);
	if (stop_at_guest(reader) < 0)
		return -ENOMEM;
	pt_configure(&config, &reader->recording->manifest.pt, trace->data + base,
		     MIN(reader->stop, trace->size) - base);
	pt_insn_free_decoder(reader->libipt);
	reader->libipt = pt_insn_alloc_decoder(&config);
	if (!reader->libipt ||
	    pt_image_set_callback(pt_insn_get_image(reader->libipt), read_code, reader) < 0)
		return -ENOMEM;
	return 0;
}

static void pass_breaks(struct reader *reader)
{
	while (reader->status == -pte_eos && reader->libipt && reader->stop != UINT64_MAX &&
	       !reader->out_of_memory) {
		const struct blob *trace = reader->cpu->trace;
		uint64_t next = reader->stops_at_guest
					? pt_find_psb(trace->data, trace->size, reader->stop + 2)
					: reader->stop;

		add_gap(reader, (struct gap){.cause = reader->stops_at_guest ? GAP_GUEST : GAP_LOST_TRACE});
		reader->chunk->totals.decoded_bytes -= next - reader->stop;
		if (next == trace->size)
			reader->stop = UINT64_MAX;
		else if (open_stretch(reader, next) < 0)
			reader->out_of_memory = true;
		else
			synchronise(reader);
		reader->chunk->totals.window.from = reader->chunk->totals.window.from ?: reader->time;
	}
}

static void reader_done(struct reader *reader)
{
	pt_insn_free_decoder(reader->libipt);
	guest_syncs_done(&reader->unmarked_guests);
	if (reader->loaded)
		blob_unload(reader->cpu->trace, 0, reader->cpu->trace->size);
}

static int start(struct reader *reader)
{
	struct blob *trace = reader->cpu->trace;

	reader_done(reader);
	*reader = (struct reader){.recording = reader->recording,
				  .cpu = reader->cpu,
				  .memo = reader->memo,
				  .chunk = reader->chunk,
				  .status = -pte_eos};
	if (reader->cpu->info->unfrozen || blob_load(trace, 0, trace->size) < 0) {
		add_gap(reader,
			(struct gap){.cause = reader->cpu->info->unfrozen ? GAP_UNFROZEN : GAP_DAMAGED});
		return 0;
	}
	reader->loaded = true;
	if (!trace->size)
		return 0;
	if ((pt_may_hide_guests(&reader->recording->manifest) &&
	     guest_syncs_read(reader->recording, reader->cpu, trace, &reader->unmarked_guests) < 0) ||
	    open_stretch(reader, 0) < 0)
		return -ENOMEM;
	reader->task = (struct task_id){INT32_MIN, INT32_MIN};
	synchronise(reader);
	reader->chunk->totals.window.from = reader->time;
	follow_switches(reader);
	return 0;
}

static int decode(struct decoder *base, unsigned thread UNUSED, size_t cpu_index, size_t chunk_index,
		  struct flow_chunk *chunk)
{
	struct reader *reader = &((struct libipt_decoder *)base)->readers[cpu_index];

	reader->chunk = chunk;

	int r = chunk_index == 0 ? start(reader) : 0;

	if (r < 0)
		return r;
	reader->started = true;
	while (reader->status != -pte_eos && chunk->count < EVENTS_PER_CHUNK && !reader->out_of_memory)
		step(reader);
	pass_breaks(reader);
	chunk->last = reader->status == -pte_eos;
	if (chunk->last)
		stop_flow(reader);
	chunk->synced = chunk_index > 0 || chunk->totals.first_sync < reader->cpu->trace->size;
	chunk->totals.window.until = reader->time;
	return reader->out_of_memory ? -ENOMEM : 0;
}

static void libipt_decoder_free(struct decoder *base)
{
	struct libipt_decoder *decoder = (struct libipt_decoder *)base;

	for (size_t i = 0; i < decoder->recording->manifest.cpu_count; i++)
		reader_done(&decoder->readers[i]);
	free(decoder->readers);
	free(decoder);
}

static bool has_retpolines(struct recording *recording)
{
	const struct manifest *manifest = &recording->manifest;
	struct code_region code;

	if (!manifest->recorder.kernel)
		return false;

	for (uint64_t address = manifest->kernel_start;; address = code.region.end) {
		code_find(recording, KERNEL_PID, address, manifest->trigger.time, &code);
		if (code.object && object_symbol_named(code.object, RETPOLINE_FUNCTION))
			return true;
		if (code.region.end <= address || code.region.end == UINT64_MAX)
			return false;
	}
}

int libipt_decoder_new(struct recording *recording, struct decoder **result, struct error *error)
{
	static const struct decoder_ops ops = {.decode = decode, .free = libipt_decoder_free};

	/* It pops its return stack only on compressed returns, so a retpoline leads it astray. */
	if (recording->manifest.pt.return_compression && has_retpolines(recording))
		return error_set(error, -ENOTSUP,
				 "libipt cannot follow compressed returns through this kernel's retpolines: "
				 "record with ReturnCompression=no, or use the native decoder");

	CLEANUP(freep) struct libipt_decoder *decoder = calloc(1, sizeof(*decoder));
	struct reader *readers = decoder ? calloc(recording->manifest.cpu_count + 1, sizeof(*readers)) : NULL;

	if (!readers)
		return error_set(error, -ENOMEM, "cannot start decoding: %m");
	for (size_t i = 0; i < recording->manifest.cpu_count; i++)
		readers[i] = (struct reader){
			.recording = recording, .cpu = &recording->cpus[i], .memo = &decoder->memo};
	decoder->decoder.ops = &ops;
	decoder->recording = recording;
	decoder->readers = readers;
	*result = &TAKE_PTR(decoder)->decoder;
	return 0;
}
