#include "lib/unwind/registers.h"

#include <elf.h>

/* In perf's numbering. */
enum { X86_IP = 8, ARM64_PC = 32 };

static const struct architecture amd64 = {EM_X86_64, 8, 17, 7, 0xf048, UINT64_MAX};
static const struct architecture ia32 = {EM_386, 4, 9, 4, 0xe8, UINT32_MAX};
static const struct architecture arm64 = {EM_AARCH64, 8, 32, 31, 0x7ff80000, (1ULL << 48) - 1};

static bool perf_register(const struct perf_sample *sample, unsigned number, uint64_t *value)
{
	if (!(sample->regs_mask >> number & 1))
		return false;
	*value = sample->regs[__builtin_popcountll(sample->regs_mask & ((1ULL << number) - 1))];
	return true;
}

static bool read_x86(const struct perf_sample *sample, struct registers *registers)
{
	static const uint8_t wide[] = {0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, X86_IP};
	static const uint8_t narrow[] = {0, 2, 3, 1, 7, 6, 4, 5, X86_IP};
	bool is_wide = sample->regs_abi == PERF_SAMPLE_REGS_ABI_64;
	uint64_t value;

	*registers = (struct registers){.architecture = is_wide ? &amd64 : &ia32};
	/* An NMI in the kernel cannot have all of them, and gives all ones for the rest. */
	for (unsigned i = 0; i < registers->architecture->count; i++)
		if (perf_register(sample, is_wide ? wide[i] : narrow[i], &value) && value != UINT64_MAX)
			registers_set(registers, i, value & registers->architecture->address_mask);
	return perf_register(sample, X86_IP, &registers->pc);
}

static bool read_arm64(const struct perf_sample *sample, struct registers *registers)
{
	uint64_t value;

	*registers = (struct registers){.architecture = &arm64};
	for (unsigned i = 0; i < arm64.count; i++)
		if (perf_register(sample, i, &value))
			registers_set(registers, i, value);
	return sample->regs_abi == PERF_SAMPLE_REGS_ABI_64 && perf_register(sample, ARM64_PC, &registers->pc);
}

bool registers_of_sample(const char *machine, const struct perf_sample *sample, struct registers *registers)
{
	uint64_t stack_pointer;
	bool read = false;

	if (!sample->regs || !machine)
		return false;
	if (streq(machine, "x86_64") || streq(machine, "i686"))
		read = read_x86(sample, registers);
	else if (streq(machine, "aarch64"))
		read = read_arm64(sample, registers);
	return read && registers_get(registers, registers->architecture->stack_pointer, &stack_pointer);
}
