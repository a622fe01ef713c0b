#include "lib/unwind/call-site.h"

#include <elf.h>

#include "lib/symbols/function-bounds.h"
#include "lib/trace/instruction.h"

bool call_site_before(const struct code_context *context, uint16_t machine, uint64_t address,
		      uint64_t *target)
{
	/* An x86 call can be read backwards in several ways. A direct one is the likeliest. */
	static const uint8_t x86_sizes[] = {5, 2, 3, 6, 7, 4, 8, 0}, arm_sizes[] = {4, 0};
	unsigned mode = machine == EM_AARCH64 ? FLOW_A64 : machine == EM_386 ? FLOW_32BIT : 0;
	struct code_region code;

	code_find(context->recording, context->pid, address - 1, context->time, &code);
	for (const uint8_t *size = machine == EM_AARCH64 ? arm_sizes : x86_sizes; *size; size++) {
		struct instruction found;
		uint8_t bytes[8];

		if (code_read(context->recording, &code, address - *size, context->time, bytes, *size,
			      NULL) != *size ||
		    instruction_decode(bytes, *size, mode, &found) < 0 || found.size != *size ||
		    (found.branch != BRANCH_CALL && found.branch != BRANCH_INDIRECT_CALL))
			continue;
		*target = found.branch == BRANCH_CALL ? address + (uint64_t)found.displacement : 0;
		return true;
	}
	return false;
}

struct function_id {
	struct object *object; /* NULL if the function is not known */
	uint64_t start;
	const char *name; /* may be NULL */
};

static struct function_id function_at(const struct code_context *context, uint64_t address)
{
	struct function_id id = {0};
	struct code_region code;

	code_find(context->recording, context->pid, address, context->time, &code);

	const struct object_symbol *symbol =
		code.object ? object_symbol_at(code.object, address - code.bias) : NULL;

	if (symbol)
		id = (struct function_id){code.object, symbol->offset,
					  object_symbol_name(code.object, symbol)};
	else if (code.object && function_start(code.object, address - code.bias, &id.start))
		id.object = code.object;
	return id;
}

uint64_t call_site_function_start(const struct code_context *context, uint64_t address)
{
	struct function_id id = function_at(context, address);
	struct code_region code;

	code_find(context->recording, context->pid, address, context->time, &code);
	return id.object ? id.start + code.bias : 0;
}

static bool is_stub(struct function_id id)
{
	return id.name && strstr(id.name, "@plt");
}

bool call_site_in_stub(const struct code_context *context, uint64_t address)
{
	return is_stub(function_at(context, address));
}

static bool is_same(struct function_id a, struct function_id b)
{
	return a.object && a.object == b.object && a.start == b.start;
}

bool call_site_same_function(const struct code_context *context, uint64_t a, uint64_t b)
{
	return is_same(function_at(context, a), function_at(context, b));
}

bool call_site_leads_to(const struct code_context *context, uint64_t target, uint64_t address)
{
	struct function_id called = function_at(context, target), running = function_at(context, address);

	return is_same(called, running) ||
	       (is_stub(called) && running.object && running.object != called.object);
}

bool call_site_names(const struct code_context *context, uint64_t target, uint64_t address)
{
	struct function_id called = function_at(context, target), running = function_at(context, address);
	const char *suffix = called.name && running.name ? startswith(called.name, running.name) : NULL;

	return is_same(called, running) || (suffix && streq(suffix, "@plt"));
}
