#include "lib/unwind/frame-pointers.h"

/* The default of kernel.perf_event_max_stack. */
enum { KERNEL_WALK_MAX = PERF_MAX_STACK_DEPTH };

static bool is_address(uint64_t entry)
{
	return entry && entry < (uint64_t)PERF_CONTEXT_MAX;
}

static struct checked_address check_address(struct chain_checker *checker, const struct perf_origin *origin,
					    uint64_t address, bool is_return)
{
	uint64_t hash = (address + ((uint64_t)origin->pid << 40)) * 0x9e3779b97f4a7c15;
	struct checked_address *known = &checker->known[hash >> (64 - CHECKED_ADDRESS_BITS)];
	const struct code_context context = {checker->recording, origin->pid, origin->time};
	struct code_region code;
	uint64_t target;

	if (known->address == address && known->pid == origin->pid && known->is_return == is_return &&
	    origin->time >= known->span.from && origin->time < known->span.until)
		return *known;
	code_find(checker->recording, origin->pid, address - is_return, origin->time, &code);
	*known = (struct checked_address){address, code.region.span, origin->pid, .is_return = is_return};
	if (code.cause != GAP_NONE || !code.object || is_kernel_address(checker->recording, address))
		return *known;

	uint16_t machine = object_info(code.object)->machine;
	/* Go has only .debug_frame, which says nothing of the frame pointers that it keeps. */
	CLEANUP(freep)
	Dwarf_Frame *rules =
		frame_tables_read_eh_frame(checker->tables, code.object, address - is_return - code.bias);

	if (rules) {
		known->record = frame_record_of(rules, machine);
		known->is_refuted = is_return && known->record != RECORD_OF_SIGNAL &&
				    !call_site_before(&context, machine, address, &target);
	} else if (!is_return && call_site_in_stub(&context, address)) {
		known->record = RECORD_NONE;
	}
	return *known;
}

/*
 * A function that has saved the frame pointer may have put the address of a buffer there, in which old return
 * addresses lie. So what follows it counts only if it starts with a call and that call's own caller.
 */
static bool starts_with_two_calls(struct chain_checker *checker, const struct perf_sample *sample, size_t at)
{
	const struct code_context context = {checker->recording, sample->origin.pid, sample->origin.time};
	const uint64_t *chain = sample->chain + at;
	struct code_region code;
	uint64_t target;

	if (at + 1 >= sample->chain_count || !is_address(chain[0]) || !is_address(chain[1]))
		return false;
	code_find(context.recording, context.pid, chain[1] - 1, context.time, &code);
	return code.object &&
	       call_site_before(&context, object_info(code.object)->machine, chain[1], &target) &&
	       (!target || call_site_leads_to(&context, target, chain[0] - 1));
}

static bool is_as_long_as_allowed(const struct perf_sample *sample)
{
	size_t count = 0;

	for (size_t i = 0; i < sample->chain_count; i++)
		count += sample->chain[i] < (uint64_t)PERF_CONTEXT_MAX;
	return count == KERNEL_WALK_MAX;
}

/* The mark that belongs after the address at this index, or 0. */
static uint64_t mark_after(struct chain_checker *checker, const struct perf_sample *sample, size_t at,
			   enum frame_record record)
{
	size_t next = at + 1;

	while (next < sample->chain_count && !sample->chain[next])
		next++;
	if (record == RECORD_OUTERMOST)
		return 0;
	if (next == sample->chain_count)
		return record != RECORD_UNKNOWN || is_as_long_as_allowed(sample) ? CHAIN_CUT : 0;
	if (!is_address(sample->chain[next]) ||
	    (at == sample_user_part(sample) + 1 && sample->chain[next] == sample_link(sample)))
		return 0;
	if (record == RECORD_REUSED && !starts_with_two_calls(checker, sample, next))
		return CHAIN_CUT;
	/* An export for perf has 0 in place of a mark. */
	return (record == RECORD_UNKNOWN || record == RECORD_MADE) && next == at + 1 ? 0 : CHAIN_SKIPPED;
}

static bool cut(struct chain *chain)
{
	chain->count -= chain->entries[chain->count - 1] == CHAIN_SKIPPED;
	return chain_add(chain, CHAIN_CUT);
}

bool chain_mark_missing(struct chain_checker *checker, const struct perf_sample *sample, struct chain *marked)
{
	size_t first = sample_user_part(sample) + 1;

	marked->count = 0;
	for (size_t i = 0; i < sample->chain_count; i++) {
		uint64_t entry = sample->chain[i], mark = 0;

		if (i >= first && is_address(entry)) {
			struct checked_address checked =
				check_address(checker, &sample->origin, entry, i > first);

			if (checked.is_refuted)
				return cut(marked);
			mark = mark_after(checker, sample, i, checked.record);
		}
		if (!chain_add(marked, entry) || mark == CHAIN_CUT || (mark && !chain_add(marked, mark)))
			return cut(marked);
	}
	return marked->count != sample->chain_count;
}
