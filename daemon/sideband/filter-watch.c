#include "daemon/sideband/filter-watch.h"

#include <asm/ptrace.h>
#include <bpf/bpf.h>

#include "common/elf/filter-event.h"
#include "daemon/sideband/bpf-outputs.h"
#include "daemon/sys/pmu.h"

#if defined(__aarch64__)
#define RESULT offsetof(struct user_pt_regs, regs[0])
#define FIRST_ARGUMENT offsetof(struct user_pt_regs, regs[0])
#define SECOND_ARGUMENT offsetof(struct user_pt_regs, regs[1])
#else
#define RESULT offsetof(struct pt_regs, rax)
#define FIRST_ARGUMENT offsetof(struct pt_regs, rdi)
#define SECOND_ARGUMENT offsetof(struct pt_regs, rsi)
#endif

enum { CONTEXT = 6 };

struct frame {
	struct filter_event event;
	uint64_t program_type;
};

/* Copies a member of the struct bpf_prog that was returned to the frame. */
#define READ_RESULT(to, member)                                                                              \
	CLEAR(FRAME, AT(to)), SET_ADDRESS(R1, to), SET(R2, (member).size), LOAD(R3, CONTEXT, RESULT),        \
		WITH_VALUE(ADD, R3, (member).offset), HELPER(probe_read_kernel)

static void emit_output(struct listing *listing, const struct filter_watch *watch, enum journal_type type)
{
	EMIT(listing, SET(R0, 0), STORE_HALF(FRAME, AT(event.tracepoint), R0), SET(R0, type),
	     STORE_HALF(FRAME, AT(event.type), R0), WITH_REGISTER(MOV, R1, CONTEXT), SET_ADDRESS(R4, event),
	     SET(R5, sizeof(struct filter_event)), OUTPUT(watch->outputs));
}

/* Only a classic program has no type. The others have records of the kernel's own. */
static void emit_compiled(struct listing *listing, const struct filter_watch *watch,
			  const struct kernel_layout *layout)
{
	size_t typed = EMIT(listing, WITH_REGISTER(MOV, CONTEXT, R1),
			    READ_RESULT(program_type, layout->bpf_program.type),
			    LOAD(R0, FRAME, AT(program_type)), UNLESS_ZERO(R0));
	size_t interpreted = EMIT(listing, READ_RESULT(event.size, layout->bpf_program.size),
				  LOAD(R0, FRAME, AT(event.size)), IF_ZERO(R0));

	EMIT(listing, READ_RESULT(event.start, layout->bpf_program.entry));
	emit_output(listing, watch, JOURNAL_MAP);
	land(listing, typed);
	land(listing, interpreted);
}

static void emit_freed(struct listing *listing, const struct filter_watch *watch)
{
	EMIT(listing, WITH_REGISTER(MOV, CONTEXT, R1), LOAD(R0, CONTEXT, FIRST_ARGUMENT),
	     STORE(FRAME, AT(event.start), R0), LOAD(R0, CONTEXT, SECOND_ARGUMENT),
	     STORE(FRAME, AT(event.size), R0));
	emit_output(listing, watch, JOURNAL_UNMAP);
}

static int attach(struct listing *listing, const char *function, bool at_return, int *fd)
{
	EMIT(listing, SET(R0, 0), EXIT);

	/* The kernel keeps both helpers for programs that declare this licence. */
	CLEANUP(closep)
	int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, "lookback_filter", "GPL", listing->code,
				    listing->count, NULL);

	*fd = program < 0 ? program : pmu_attach_kprobe(function, at_return, program);
	return MIN(*fd, 0);
}

int filter_watch_start(struct filter_watch *watch, const struct kernel_layout *layout)
{
	struct listing compiled = {0}, freed = {0};

	if (!layout->bpf_program.entry.size)
		return -EOPNOTSUPP;
	emit_compiled(&compiled, watch, layout);
	emit_freed(&freed, watch);

	/* In this order, so that no filter is seen whose end could be missed. */
	int r = attach(&freed, "bpf_arch_text_invalidate", false, &watch->free_probe);

	return r < 0 ? r : attach(&compiled, "bpf_prog_select_runtime", true, &watch->compile_probe);
}

int filter_watch_open(struct filter_watch *watch)
{
	watch->outputs = bpf_outputs_new("lookback_filter");
	return MIN(watch->outputs, 0);
}

void filter_watch_close(struct filter_watch *watch)
{
	closep(&watch->compile_probe);
	closep(&watch->free_probe);
	closep(&watch->outputs);
}
