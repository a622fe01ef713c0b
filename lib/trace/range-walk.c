#include "lib/trace/range-walk.h"

enum { LOOP_INSTRUCTIONS_MAX = 4096 };

static bool fits(const struct range_walk *walk, const struct instruction *instruction)
{
	const struct flow_event *range = walk->range;

	if (walk->address == range->from)
		return instruction->size == range->size &&
		       (instruction->branch != BRANCH_NONE || instruction->trait != TRAIT_NONE ||
			range->branch == BRANCH_NONE || !range->to);
	return instruction->size <= range->from - walk->address &&
	       (instruction->branch == BRANCH_NONE || instruction->branch == BRANCH_CONDITIONAL);
}

static bool read_at(struct range_walk *walk, const struct code_region *code, uint64_t time,
		    struct time_span *same)
{
	int count =
		code_read(walk->recording, code, walk->address, time, walk->bytes, sizeof(walk->bytes), same);
	struct instruction instruction;

	if (count <= 0 || instruction_decode(walk->bytes, count, walk->range->flags, &instruction) < 0)
		return false;
	walk->size = instruction.size;
	return fits(walk, &instruction);
}

int range_walk_next(struct range_walk *walk)
{
	uint64_t time = walk->range->time;
	struct time_span same;

	if (walk->done == walk->range->instructions)
		return 0;
	walk->address = walk->done++ ? walk->address + walk->size : walk->range->start;

	const struct code_region *code = symbolizer_code(walk->symbolizer, walk->pid, walk->address, time);

	/* Trace time is coarse, so beside a poke the neighbouring version may be the one that ran. */
	if (read_at(walk, code, time, &same) || (same.from && read_at(walk, code, same.from - 1, NULL)) ||
	    (same.until != TIME_NEVER && read_at(walk, code, same.until, NULL)))
		return 1;
	return -EILSEQ;
}

bool is_in_silent_loop(struct recording *recording, struct symbolizer *symbolizer, int32_t pid,
		       uint64_t address, uint64_t time, unsigned mode)
{
	uint64_t at = address;

	for (int i = 0; i < LOOP_INSTRUCTIONS_MAX && recording->manifest.trace_format == TRACE_INTEL_PT;
	     i++) {
		uint8_t bytes[INSTRUCTION_MAX];
		struct instruction instruction;
		int count = code_read(recording, symbolizer_code(symbolizer, pid, at, time), at, time, bytes,
				      sizeof(bytes), NULL);

		/* A loop that halts needs an interrupt for each round. */
		if (count <= 0 || instruction_decode(bytes, count, mode, &instruction) < 0 ||
		    instruction.trait != TRAIT_NONE ||
		    (instruction.branch != BRANCH_NONE && instruction.branch != BRANCH_JUMP))
			return false;
		at += instruction.size;
		if (instruction.branch == BRANCH_JUMP)
			at += (uint64_t)instruction.displacement;
		if (at == address)
			return true;
	}
	return false;
}
