/* The replay of a trace as nested calls, by the rules of docs/call-rules.md. */
#pragma once

#include "lib/symbols/symbols.h"
#include "lib/trace/flow.h"

/* The same pointer in every thread and replay. */
struct function {
	size_t index; /* dense, from 0, in the order in which functions are met */
	/* Safe to print: the demangled symbol, else "[object]+0xSTART", "[object]", "[kernel]" or
	 * "[unknown]". */
	const char *label;
	size_t length;
	const char *symbol;            /* as the linker knew it, and not escaped; may be NULL */
	const struct mapping *mapping; /* where it was first met; may be NULL */
	bool in_kernel;
	uint8_t role; /* the replay's own */
};

enum call_kind {
	CALL_FUNCTION,
	CALL_SYSCALL,   /* from the kernel's entry to its exit */
	CALL_INTERRUPT, /* likewise */
	CALL_FAULT,     /* likewise, for an exception or a trap */
	CALL_SIGNAL,    /* a handler */
};

#define CALL_ENTERED_BEFORE                                                                                  \
	1U                 /* it began before `start`: the window, a gap or a change of context cut it       \
			    */
#define CALL_UNFINISHED 2U /* it went on after `end`, likewise. Set when it is left. */
#define CALL_SAMPLED 4U    /* only a sample shows it; it has both flags above */
#define CALL_TAIL 8U       /* its parent jumped to it */
#define CALL_RESUMED 16U   /* no new call: one that a gap cut goes on, or it is "[gap]" */
#define CALL_CUT (CALL_ENTERED_BEFORE | CALL_UNFINISHED)

struct call {
	const struct function *function;
	struct call *parent;
	uint64_t serial; /* from 1; the same in every replay */
	uint64_t start;  /* perf clock */
	unsigned depth;  /* 0 for the outermost */
	int cpu;         /* where it began */
	enum call_kind kind;
	unsigned flags;
	/*
	 * For kinds other than CALL_FUNCTION, in words and safe to print: "timer interrupt", "page fault",
	 * "signal". A system call is "syscall" when it is entered, and "execve" once its handler has run.
	 */
	const char *event;

	/* Set when it is left. The last three lie within it, and do not overlap. */
	uint64_t end;
	uint64_t off_cpu;     /* its thread did not run */
	uint64_t interrupted; /* in interrupts and faults below it */
	uint64_t idle;        /* the CPU was halted */

	void *data; /* the visitor's; NULL when it is entered */
};

/* The time that the call and its callees ran. */
static inline uint64_t call_own_time(const struct call *call)
{
	return saturating_sub(call->end - call->start, call->off_cpu + call->interrupted + call->idle);
}

/* A task, or one CPU's idle task. */
struct thread {
	size_t index;          /* dense, from 0; the same in every replay */
	struct task_name name; /* kept current */
	int cpu;               /* where it runs, or last ran */
	struct call *top;      /* NULL if it has no stack */
	bool callers_unknown;  /* its outermost call had callers that nothing shows */
	void *data;            /* the visitor's; NULL at the start of a replay */
};

/*
 * Any function may be NULL. Each returns 0, or a negative errno to end the replay. They are called in order
 * for a thread and for a CPU, but CPUs take turns from one task switch to the next. Every call that is
 * entered is left, and during both it is its thread's top. A thread that is not running has calls left when
 * it turns out that its stack is stale, and at the end. Threads stay valid until the next replay.
 */
struct call_visitor {
	void *context;
	int (*enter)(void *context, struct thread *thread, struct call *call);
	int (*leave)(void *context, struct thread *thread, struct call *call);
	/* The thread ran on thread->cpu. Its stack is still the one with which it stopped. */
	int (*run)(void *context, struct thread *thread, struct time_span span);
	/* The thread did not run, which counts as `off_cpu` for each call on its stack. */
	int (*wait)(void *context, struct thread *thread, struct time_span span);
	int (*gap)(void *context, int cpu, uint64_t time, const struct gap *gap);
	/*
	 * Once for each CPU whose trace reaches the trigger, or ends before it with no gap: who ran then, and
	 * where. The address is 0 outside the traced code, and the stack is empty in a gap.
	 */
	int (*moment)(void *context, struct thread *thread, uint64_t address);
};

struct call_options {
	/* `cpus` and `skip_ranges` are ignored: threads move between CPUs. The detail is at most
	 * DETAIL_CALLS. */
	struct flow_options flow;
	bool recorder; /* keep the recorder's own work after the trigger */

	/* Either may be NULL. They see the first replay, whose stacks lack the callers from before the
	 * window. */
	const struct call_visitor *first_visitor;
	const struct flow_visitor *first_flow;
};

/* A thread's stack, as it was at some point of the first replay. */
struct call_copies {
	struct call *calls; /* outermost first; for the owner to free */
	size_t depth, capacity;
	bool callers_unknown;
	size_t lineage, revealed;
};

int calls_copy_stack(const struct thread *thread, struct call_copies *copies);

struct calls;

/* Decodes the whole trace once, to learn the callers from before the window. Both must outlive it. */
int calls_open(struct recording *recording, struct symbolizer *symbolizer, const struct call_options *options,
	       struct calls **result, struct error *error);
/*
 * After a first replay of DETAIL_OUTLINE, serials and functions' indexes are not those of the first, and odd
 * code may turn out to have misled it: that is -ESTALE.
 */
int calls_replay(struct calls *calls, const struct call_visitor *visitor, struct error *error);
/* Puts the callers from before the window under a copy. Once for each. */
int calls_add_callers(const struct calls *calls, struct call_copies *copies);
/* These hold from calls_open() on. */
size_t calls_function_count(const struct calls *calls);
size_t calls_thread_count(const struct calls *calls);
const struct function *calls_function(const struct calls *calls, size_t index);
const struct flow_totals *calls_totals(const struct calls *calls, size_t cpu_index);
void calls_free(struct calls *calls);
DEFINE_CLEANUP(struct calls *, calls_free)

/* "function", "syscall", "interrupt", "fault", "signal" */
const char *call_kind_name(enum call_kind kind);
