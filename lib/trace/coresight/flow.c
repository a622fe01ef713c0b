#include "lib/trace/coresight/flow.h"

#include "lib/trace/coresight/sort.h"
#include "lib/trace/instruction.h"

enum { EXCEPTION_CALL = 2, SVC_SIZE = 4 };

static const struct task_id UNKNOWN = {TASK_UNKNOWN, TASK_UNKNOWN};

static uint64_t event_time(const struct coresight_flow *f)
{
	return f->timed || !f->fragment ? f->time : f->fragment->until;
}

static struct flow_event *add(struct coresight_flow *f, enum flow_kind kind)
{
	static _Thread_local struct flow_event scratch;
	struct flow_event *event = flow_chunk_add(f->chunk, kind, event_time(f));

	f->out_of_memory = f->out_of_memory || !event;
	f->said_something = true;
	return event ? event : &scratch;
}

static void date_waiting_events(struct coresight_flow *f, uint64_t time)
{
	for (; f->undated < f->chunk->count; f->undated++)
		if (!f->chunk->events[f->undated].time)
			f->chunk->events[f->undated].time = time;
}

void coresight_flow_settle(struct coresight_flow *f)
{
	date_waiting_events(f, f->fragment ? f->fragment->from : 0);
}

static struct code_question question_of(const struct coresight_flow *f)
{
	uint64_t until = f->fragment->until ?: TIME_NEVER - 1;

	return (struct code_question){f->task.pid, f->time ?: f->fragment->from, MAX(until, f->time),
				      f->time != 0};
}

size_t coresight_flow_read(struct coresight_flow *f, uint64_t address, uint8_t *bytes, size_t size)
{
	const struct code_question question = question_of(f);
	struct gap gap;

	return coresight_read_code(f->recording, &question, address, bytes, size, &gap);
}

static void announce_task(struct coresight_flow *f)
{
	if (f->task_announced && f->announced.pid == f->task.pid && f->announced.tid == f->task.tid)
		return;
	add(f, FLOW_TASK)->task = f->announced = f->task;
	f->task_announced = true;
}

/* Ends the pending range. `to` is where execution went on, or 0. */
static void end_range(struct coresight_flow *f, uint64_t to)
{
	struct flow_event range = f->pending;

	if (!range.start)
		return;
	f->pending = (struct flow_event){0};
	range.to = range.branch == BRANCH_NONE ? 0 : to;
	range.time = event_time(f);
	f->chunk->totals.instructions += range.instructions;
	f->chunk->totals.branches += flow_is_branch(&range);
	if (!f->skip_ranges)
		*add(f, FLOW_RANGE) = range;
}

static void leave_trace(struct coresight_flow *f)
{
	uint64_t to = f->pending.start ? f->direct_target : 0;

	end_range(f, 0);
	if (f->state.flowing)
		add(f, FLOW_END)->to = to;
	f->state.flowing = false;
}

static void add_gap(struct coresight_flow *f, struct gap gap)
{
	bool repeated =
		!f->state.flowing && f->state.gap.cause == gap.cause && f->state.gap.mapping == gap.mapping;

	f->state.flowing = false;
	f->state.gap = gap;
	if (!repeated)
		add(f, FLOW_GAP)->gap = gap;
}

void coresight_flow_gap(struct coresight_flow *f, enum gap_cause cause)
{
	end_range(f, f->direct_target);
	announce_task(f);
	add_gap(f, (struct gap){.cause = cause});
}

void coresight_flow_stop(struct coresight_flow *f)
{
	if (f->recording->manifest.recorder.scope)
		leave_trace(f);
	else
		end_range(f, f->direct_target);
	coresight_flow_settle(f);
}

/*
 * A sink that follows chosen tasks stops whenever one of them leaves its CPU. A cgroup's, which does not,
 * asks for ids.
 */
static bool is_of_one_task(const struct coresight_flow *f)
{
	return f->recording->manifest.recorder.scope &&
	       !(f->fragment->unit->trcconfigr & (TRCCONFIGR_CID | TRCCONFIGR_VMIDOPT));
}

void coresight_flow_begin(struct coresight_flow *f, const struct trace_fragment *fragment)
{
	const struct manifest *manifest = &f->recording->manifest;

	if (f->fragment && (fragment->after_loss || !manifest->recorder.scope))
		coresight_flow_gap(f, fragment->after_loss ? GAP_LOST_TRACE : GAP_PAUSED);
	if (f->fragment)
		coresight_flow_settle(f);
	f->fragment = fragment;
	f->timed = trace_unit_is_timed(manifest, fragment->unit);
	f->time = 0;
	f->names_threads = false;
	f->task = is_of_one_task(f) ? fragment->task : UNKNOWN;
}

/* Execution has come to this address. */
static void arrive(struct coresight_flow *f, uint64_t address)
{
	const struct flow_event *last = &f->pending;

	if (last->start && last->branch == BRANCH_NONE && last->from != address)
		leave_trace(f);
	end_range(f, address);
	announce_task(f);
	if (!f->state.flowing)
		add(f, FLOW_BEGIN)->to = address;
	f->state = (struct flow_state){.flowing = true};
}

static enum branch_kind branch_of(const ocsd_generic_trace_elem *element)
{
	bool indirect = element->last_i_type == OCSD_INSTR_BR_INDIRECT;

	if (!element->last_instr_exec || (!indirect && element->last_i_type != OCSD_INSTR_BR))
		return BRANCH_NONE;
	switch (element->last_i_subtype) {
	case OCSD_S_INSTR_BR_LINK:
		return indirect ? BRANCH_INDIRECT_CALL : BRANCH_CALL;
	case OCSD_S_INSTR_V8_RET:
	case OCSD_S_INSTR_V7_IMPLIED_RET:
		return BRANCH_RETURN;
	case OCSD_S_INSTR_V8_ERET:
		return BRANCH_IRET;
	default:
		return indirect                   ? BRANCH_INDIRECT_JUMP
		       : element->last_instr_cond ? BRANCH_CONDITIONAL
						  : BRANCH_JUMP;
	}
}

static uint64_t direct_target(struct coresight_flow *f, const struct flow_event *range)
{
	struct instruction branch;
	uint8_t bytes[4];

	if (!(range->flags & FLOW_A64) ||
	    coresight_flow_read(f, range->from, bytes, sizeof(bytes)) < sizeof(bytes) ||
	    instruction_decode(bytes, sizeof(bytes), FLOW_A64, &branch) < 0)
		return 0;
	return range->from + range->size + (uint64_t)branch.displacement;
}

static void take_range(struct coresight_flow *f, const ocsd_generic_trace_elem *element)
{
	enum branch_kind branch = branch_of(element);
	uint8_t size = branch == BRANCH_NONE ? 0 : element->last_instr_sz;

	arrive(f, element->st_addr);
	f->pending = (struct flow_event){
		.kind = FLOW_RANGE,
		.start = element->st_addr,
		.from = element->en_addr - size,
		.instructions = element->num_instr_range,
		.branch = branch,
		.size = size,
		.flags = element->isa == ocsd_isa_aarch64 ? FLOW_A64
			 : element->isa == ocsd_isa_arm   ? FLOW_A32
							  : FLOW_T32,
	};
	f->direct_target = size && element->last_i_type == OCSD_INSTR_BR ? direct_target(f, &f->pending) : 0;
}

static void take_exception(struct coresight_flow *f, const ocsd_generic_trace_elem *element)
{
	struct flow_event *range = &f->pending;
	uint64_t resumes_at = element->en_addr;
	uint8_t flags = range->flags;

	if (!range->start)
		return;
	if (!element->excep_ret_addr) {
		leave_trace(f);
		return;
	}
	if (range->branch != BRANCH_NONE || range->from != resumes_at) {
		arrive(f, resumes_at);
		*range = (struct flow_event){
			.kind = FLOW_RANGE, .start = resumes_at, .from = resumes_at, .flags = flags};
	}
	f->direct_target = 0;
	range->branch = BRANCH_INTERRUPT;
	if (element->exception_number == EXCEPTION_CALL && range->instructions) {
		range->branch = BRANCH_SYSCALL;
		range->size = flags & FLOW_T32 ? SVC_SIZE / 2 : SVC_SIZE;
		range->from -= range->size;
	}
}

static void take_missing_code(struct coresight_flow *f, uint64_t address)
{
	const struct code_question question = question_of(f);
	uint8_t bytes[4];
	struct gap gap;

	if (coresight_read_code(f->recording, &question, address, bytes, sizeof(bytes), &gap))
		gap.cause = GAP_NO_CODE;
	end_range(f, address);
	announce_task(f);
	add_gap(f, gap);
}

/* A kernel that runs as the hypervisor has the thread's id traced in place of a guest's. */
static void take_context(struct coresight_flow *f, const ocsd_pe_context *context)
{
	uint32_t config = f->fragment->unit->trcconfigr;
	bool in_vmid = config & TRCCONFIGR_VMIDOPT;

	if (in_vmid ? !context->vmid_valid : !(config & TRCCONFIGR_CID) || !context->ctxt_id_valid)
		return;
	f->names_threads = true;
	f->task = thread_owners_find(f->owners,
				     (int32_t)((in_vmid ? context->vmid : context->context_id) & INT32_MAX),
				     f->time ?: f->fragment->until);
}

static void take_timestamp(struct coresight_flow *f, uint64_t timestamp)
{
	const struct trace_fragment *fragment = f->fragment;

	if (!f->timed || !timestamp)
		return;

	uint64_t time = tsc_to_time(&f->recording->manifest.tsc, timestamp);

	f->time = MAX(f->time, fragment->until ? MIN(time, fragment->until) : time);
	date_waiting_events(f, f->time);
	if (!f->names_threads && !is_of_one_task(f))
		f->task = f->cpu->switches[recording_switch_at(f->cpu, f->time)].task;
}

void coresight_flow_take(struct coresight_flow *f, const ocsd_generic_trace_elem *element)
{
	switch (element->elem_type) {
	case OCSD_GEN_TRC_ELEM_INSTR_RANGE:
		take_range(f, element);
		break;
	case OCSD_GEN_TRC_ELEM_EXCEPTION:
		take_exception(f, element);
		break;
	case OCSD_GEN_TRC_ELEM_ADDR_NACC:
		take_missing_code(f, element->st_addr);
		break;
	case OCSD_GEN_TRC_ELEM_PE_CONTEXT:
		take_context(f, &element->context);
		break;
	case OCSD_GEN_TRC_ELEM_TIMESTAMP:
		take_timestamp(f, element->timestamp);
		break;
	case OCSD_GEN_TRC_ELEM_TRACE_ON:
		if (element->trace_on_reason == TRACE_ON_OVERFLOW)
			coresight_flow_gap(f, GAP_OVERFLOW);
		else
			leave_trace(f);
		break;
	case OCSD_GEN_TRC_ELEM_NO_SYNC:
		if (element->unsync_eot_info == UNSYNC_OVERFLOW || element->unsync_eot_info == UNSYNC_DISCARD)
			coresight_flow_gap(f, GAP_OVERFLOW);
		else if (element->unsync_eot_info == UNSYNC_BAD_PACKET)
			coresight_flow_gap(f, GAP_BAD_PACKET);
		break;
	case OCSD_GEN_TRC_ELEM_I_RANGE_NOPATH:
	case OCSD_GEN_TRC_ELEM_ADDR_UNKNOWN:
		coresight_flow_gap(f, GAP_LOST_TRACE);
		break;
	default:
		break;
	}
}
