#include "daemon/rings/stacks.h"

#include "common/base/io.h"

enum { CHAIN_DEPTH = 127 };

#if defined(__x86_64__)
/* The general registers and the instruction pointer. */
#define USER_REGISTERS 0xff01ffULL
#elif defined(__aarch64__)
#define USER_REGISTERS 0x1ffffffffULL
#else
#define USER_REGISTERS 0ULL
#endif

void stacks_ask_for_chain(struct perf_event_attr *attr)
{
	attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
#ifdef __aarch64__
	if (!attr->exclude_callchain_user) {
		attr->sample_type |= PERF_SAMPLE_REGS_USER;
		attr->sample_regs_user = REGS_LINK;
	}
#endif
}

void stacks_configure(struct source *source)
{
	const struct source_settings *settings = &source->settings;
	struct perf_event_attr *attr = &source->attr;
	uint64_t depth = CHAIN_DEPTH;

	read_u64(&depth, "/proc/sys/kernel/perf_event_max_stack");
	attr->sample_max_stack = (uint16_t)MIN(depth, CHAIN_DEPTH);
	attr->exclude_callchain_kernel = !settings->kernel;
	attr->exclude_callchain_user = !settings->user;
	stacks_ask_for_chain(attr);
	/* The header, seven fields, and the chain with the markers of its kernel and user parts. */
	source->record_max = sizeof(uint64_t) * (1 + 7 + CHAIN_DEPTH + 2);
	/* The user part of the chain stays: it has the address that agrees with a precise sample's stack. */
	if (settings->stack_size && settings->user && USER_REGISTERS) {
		attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
		attr->sample_regs_user = USER_REGISTERS;
		attr->sample_stack_user = (uint32_t)align_up(settings->stack_size, sizeof(uint64_t));
		source->record_max += sizeof(uint64_t) * 2 + attr->sample_stack_user;
	}
	if (attr->sample_regs_user)
		source->record_max += sizeof(uint64_t) * (1 + __builtin_popcountll(attr->sample_regs_user));
}
