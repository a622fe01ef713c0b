#include "lib/unwind/frame-step.h"

#include <dwarf.h>
#include <elf.h>

enum { OPERANDS_MAX = 16, I386_FRAME = 5, X86_64_FRAME = 6, ARM64_FRAME = 29, ARM64_LINK = 30 };

struct machine {
	const struct stack_copy *stack;
	const struct registers *registers;
	uint64_t frame_address; /* 0 until it is known */
	uint64_t operands[OPERANDS_MAX];
	size_t depth;
};

static bool read_word(const struct machine *m, uint64_t address, uint64_t *value)
{
	size_t size = m->registers->architecture->word_size;

	if (!range_fits(address - m->stack->start, size, m->stack->size))
		return false;
	*value = 0;
	memcpy(value, m->stack->bytes + (address - m->stack->start), size);
	return true;
}

static bool push(struct machine *m, uint64_t value)
{
	if (m->depth == OPERANDS_MAX)
		return false;
	m->operands[m->depth++] = m->registers->architecture->word_size == 4 ? (uint32_t)value : value;
	return true;
}

static bool push_register(struct machine *m, uint64_t number, uint64_t offset)
{
	uint64_t value;

	return registers_get(m->registers, number, &value) && push(m, value + offset);
}

static bool apply_binary(struct machine *m, uint8_t operation)
{
	if (m->depth < 2)
		return false;

	uint64_t right = m->operands[--m->depth], left = m->operands[--m->depth];

	switch (operation) {
	case DW_OP_plus:
		return push(m, left + right);
	case DW_OP_minus:
		return push(m, left - right);
	case DW_OP_mul:
		return push(m, left * right);
	case DW_OP_and:
		return push(m, left & right);
	case DW_OP_shl:
		return right < 64 && push(m, left << right);
	case DW_OP_ge:
		return push(m, (int64_t)left >= (int64_t)right);
	default:
		return false;
	}
}

/* The operations that compilers, linkers and C libraries use in frame rules. */
static bool apply(struct machine *m, const Dwarf_Op *op)
{
	uint64_t value;

	if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
		return push(m, op->atom - DW_OP_lit0);
	if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
		return push(m, op->number);
	if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
		return push_register(m, op->atom - DW_OP_breg0, op->number);
	switch (op->atom) {
	case DW_OP_bregx:
		return push_register(m, op->number, op->number2);
	case DW_OP_call_frame_cfa:
		return m->frame_address && push(m, m->frame_address);
	case DW_OP_plus_uconst:
		return m->depth && push(m, m->operands[--m->depth] + op->number);
	case DW_OP_deref:
		return m->depth && read_word(m, m->operands[--m->depth], &value) && push(m, value);
	case DW_OP_drop:
		return m->depth && m->depth--;
	default:
		return apply_binary(m, op->atom);
	}
}

static bool evaluate(struct machine *m, const Dwarf_Op *ops, size_t count, uint64_t *value)
{
	m->depth = 0;
	for (size_t i = 0; i < count; i++)
		if (!apply(m, &ops[i]))
			return false;
	*value = m->depth ? m->operands[m->depth - 1] : 0;
	return m->depth;
}

enum rule_result { RULE_FOUND, RULE_SAME, RULE_UNDEFINED, RULE_FAILED };

static enum rule_result follow_rule(struct machine *m, Dwarf_Frame *rules, int number, uint64_t *value)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	if (dwarf_frame_register(rules, number, room, &ops, &count) != 0)
		return RULE_FAILED;
	if (!count)
		return ops ? RULE_UNDEFINED : RULE_SAME;
	if (ops->atom == DW_OP_regx)
		return registers_get(m->registers, ops->number, value) ? RULE_FOUND : RULE_FAILED;

	bool is_value = ops[count - 1].atom == DW_OP_stack_value;

	if (!evaluate(m, ops, count - is_value, value))
		return RULE_FAILED;
	/* In an epilogue, a rule may still name the place from which the register has been popped. */
	if (!is_value && *value < m->stack->start && m->stack->start - *value <= 128)
		return m->registers->values[m->registers->architecture->stack_pointer] == m->stack->start
			       ? RULE_SAME
			       : RULE_FAILED;
	return is_value || read_word(m, *value, value) ? RULE_FOUND : RULE_FAILED;
}

enum frame_result frame_step(Dwarf_Frame *rules, const struct stack_copy *stack, const struct registers *own,
			     struct registers *caller)
{
	const struct architecture *architecture = own->architecture;
	struct machine m = {.stack = stack, .registers = own};
	bool is_signal = false;
	int link = dwarf_frame_info(rules, NULL, NULL, &is_signal);
	uint64_t value, frame_address;
	Dwarf_Op *ops;
	size_t count;

	if (link < 0 || link >= architecture->count || dwarf_frame_cfa(rules, &ops, &count) != 0)
		return FRAME_UNKNOWN;
	if (follow_rule(&m, rules, link, &value) == RULE_UNDEFINED)
		return FRAME_OUTERMOST;
	if (!evaluate(&m, ops, count, &frame_address))
		return FRAME_UNKNOWN;
	m.frame_address = frame_address;

	*caller = (struct registers){.architecture = architecture};
	for (unsigned i = 0; i < architecture->count; i++) {
		enum rule_result result = follow_rule(&m, rules, (int)i, &value);
		/* libdw's defaults leave out some that the ABI preserves. */
		bool kept = (result == RULE_SAME || result == RULE_UNDEFINED) &&
			    (architecture->callee_saved >> i & 1);

		if (result == RULE_FOUND || (kept && registers_get(own, i, &value)))
			registers_set(caller, i, value);
	}
	if (!is_signal || !registers_get(caller, architecture->stack_pointer, &value))
		registers_set(caller, architecture->stack_pointer, frame_address);
	if (!registers_get(caller, (uint64_t)link, &caller->pc))
		return FRAME_UNKNOWN;
	caller->pc &= architecture->address_mask;
	return !caller->pc ? FRAME_OUTERMOST : is_signal ? FRAME_INTERRUPTED : FRAME_CALLER;
}

static enum rule_result kind_of_rule(Dwarf_Frame *rules, int number)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	if (dwarf_frame_register(rules, number, room, &ops, &count) != 0)
		return RULE_FAILED;
	return count ? RULE_FOUND : ops ? RULE_UNDEFINED : RULE_SAME;
}

bool frame_returns_by_link(Dwarf_Frame *rules)
{
	return dwarf_frame_info(rules, NULL, NULL, NULL) == ARM64_LINK &&
	       kind_of_rule(rules, ARM64_LINK) == RULE_SAME;
}

enum frame_record frame_record_of(Dwarf_Frame *rules, uint16_t machine)
{
	int pointer = machine == EM_AARCH64 ? ARM64_FRAME : machine == EM_386 ? I386_FRAME : X86_64_FRAME;
	bool is_signal = false;
	int link = dwarf_frame_info(rules, NULL, NULL, &is_signal);
	Dwarf_Op *ops;
	size_t count;

	if ((machine != EM_AARCH64 && machine != EM_386 && machine != EM_X86_64) || link < 0 ||
	    dwarf_frame_cfa(rules, &ops, &count) != 0)
		return RECORD_UNKNOWN;
	if (kind_of_rule(rules, link) == RULE_UNDEFINED)
		return RECORD_OUTERMOST;
	if (is_signal)
		return RECORD_OF_SIGNAL;
	if (count && (ops->atom == DW_OP_breg0 + pointer ||
		      (ops->atom == DW_OP_bregx && ops->number == (uint64_t)pointer)))
		return RECORD_MADE;
	if (kind_of_rule(rules, pointer) != RULE_FOUND)
		return RECORD_NONE;
	/* On arm64 the rules go by the stack pointer even where there is a record. */
	return machine == EM_AARCH64 && kind_of_rule(rules, link) == RULE_FOUND ? RECORD_MADE : RECORD_REUSED;
}

enum frame_result frame_step_from_entry(const struct stack_copy *stack, const struct registers *own,
					struct registers *caller)
{
	const struct architecture *architecture = own->architecture;
	const struct machine m = {.stack = stack, .registers = own};
	uint64_t *pointer = &caller->values[architecture->stack_pointer];

	*caller = *own;
	if (architecture->machine == EM_AARCH64)
		return registers_get(own, ARM64_LINK, &caller->pc) ? FRAME_CALLER : FRAME_UNKNOWN;
	if (!read_word(&m, *pointer, &caller->pc))
		return FRAME_UNKNOWN;
	*pointer += architecture->word_size;
	return FRAME_CALLER;
}
