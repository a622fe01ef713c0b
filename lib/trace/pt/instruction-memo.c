#include "lib/trace/pt/instruction-memo.h"

static uint32_t first_bytes(uint32_t word, unsigned count)
{
	return word & (uint32_t)((1ULL << 8 * count) - 1);
}

static struct known_start *slot_of(struct instruction_memo *memo, uint32_t bytes)
{
	return &memo->starts[bytes * 0x9e3779b1 >> (32 - MEMO_BITS)];
}

static int64_t read_displacement(const uint8_t *bytes, size_t size)
{
	int32_t wide;

	if (size == 1)
		return (int8_t)*bytes;
	memcpy(&wide, bytes, sizeof(wide));
	return wide;
}

static bool is_direct(enum branch_kind branch)
{
	return branch == BRANCH_CONDITIONAL || branch == BRANCH_JUMP || branch == BRANCH_CALL;
}

int instruction_recall(struct instruction_memo *memo, const uint8_t *bytes, size_t size, unsigned mode,
		       struct instruction *instruction)
{
	uint32_t word;

	if (mode || size < INSTRUCTION_MAX)
		return instruction_decode(bytes, size, mode, instruction);
	memcpy(&word, bytes, sizeof(word));
	for (unsigned count = MEMO_START_MAX; count; count--) {
		const struct known_start *known = slot_of(memo, first_bytes(word, count));

		if (known->start_size != count || known->bytes != first_bytes(word, count))
			continue;
		*instruction = (struct instruction){
			.displacement = is_direct(known->branch)
						? read_displacement(bytes + count, known->size - count)
						: 0,
			.branch = known->branch,
			.trait = known->trait,
			.size = known->size,
			.telling_size = (uint8_t)count,
		};
		return 0;
	}

	int r = instruction_decode(bytes, size, mode, instruction);

	if (r < 0)
		return r;

	unsigned count = instruction->telling_size, rest = instruction->size - count;

	if (count <= MEMO_START_MAX && (!is_direct(instruction->branch) || rest == 1 || rest == 4))
		*slot_of(memo, first_bytes(word, count)) =
			(struct known_start){first_bytes(word, count), (uint8_t)count, instruction->size,
					     instruction->branch, instruction->trait};
	return 0;
}
