#include "lib/trace/range-walk.h"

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
