/*
 * The replay of a trace as nested calls, by the rules of docs/call-rules.md. The first pass decodes all of
 * it, learns the callers from before the window, and may leave an index. A query then replays only the
 * stretches that it covers.
 */
#pragma once

#include "lib/model/query.h"
#include "lib/symbols/roles.h"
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
	const struct mapping *mapping; /* one of its file; may be NULL */
	bool in_kernel;
	bool is_inlined;      /* all inlined copies of a function; its label ends in INLINED_MARK */
	uint8_t role, traits; /* see roles.h */
};

enum call_kind {
	CALL_FUNCTION,
	CALL_SYSCALL,   /* from the kernel's entry to its exit */
	CALL_INTERRUPT, /* likewise */
	CALL_FAULT,     /* likewise, for an exception or a trap */
	CALL_SIGNAL,    /* a handler */
};

/* It began before `start`: the window, a gap or a change of context cut it. */
#define CALL_ENTERED_BEFORE 1U
#define CALL_UNFINISHED 2U /* it went on after `end`, likewise. Set when it is left. */
#define CALL_SAMPLED 4U    /* only a sample shows it; it has both flags above */
#define CALL_TAIL 8U       /* its parent jumped to it */
/*
 * No new call: one that a gap cut goes on, or it is "[gap]". Or an inlined one goes on after instructions of
 * its caller, with the position, CPU and level that it had.
 */
#define CALL_RESUMED 16U
#define CALL_CUT (CALL_ENTERED_BEFORE | CALL_UNFINISHED)

struct call {
	const struct function *function;
	struct call *parent;
	uint64_t start;    /* perf clock */
	uint64_t position; /* in the flow of its CPU: see flow_event_length() */
	/* Where its parent stands: behind the call or jump, or at what was interrupted. 0 if not known. */
	uint64_t site;
	int level;      /* like depth, but from where its stack was first seen, so the same in every pass */
	unsigned depth; /* 0 for the outermost */
	int cpu;        /* where it began */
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

/* Whether it is the kernel's entry for something that the thread did not ask for. */
static inline bool call_kind_interrupts(enum call_kind kind)
{
	return kind == CALL_INTERRUPT || kind == CALL_FAULT;
}

/* An address in the parent's instruction, whose source line is the call's. 0 if not known. */
static inline uint64_t call_site_inside(const struct call *call)
{
	return saturating_sub(call->site, call->kind == CALL_FUNCTION || call->kind == CALL_SYSCALL);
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

/* One call, as `struct query` names it. It holds for the `struct calls` that gave it. */
struct call_id {
	const struct function *function;
	uint64_t start, end, position;
	uint32_t thread;
	int16_t cpu, level;
};

/* Of a call that has been left. */
static inline struct call_id call_id_of(const struct thread *thread, const struct call *call)
{
	return (struct call_id){
		call->function,          call->start,        call->end,           call->position,
		(uint32_t)thread->index, (int16_t)call->cpu, (int16_t)call->level};
}

/* The id may be NULL. */
static inline bool call_has_id(const struct call *call, const struct call_id *id)
{
	return id && call->position == id->position && call->level == id->level && call->cpu == id->cpu &&
	       call->function == id->function;
}

/* A hash of what tells a call from all others, also while it is under way. */
static inline uint64_t call_key(int cpu, uint64_t position, int level)
{
	return (position * 0x9e3779b97f4a7c15 + (uint16_t)cpu) * 0x9e3779b97f4a7c15 + (uint16_t)level;
}

/* The order in which calls are numbered: by start, CPU and position, and a caller before its callees. */
int call_id_compare(const struct call_id *a, const struct call_id *b);

/* Instructions that ran in a thread's top. */
struct executed_range {
	const struct flow_event *range; /* at DETAIL_BRANCHES */
	uint64_t since, position;       /* at its start */
	bool in_thunk;                  /* they only pass a branch on, and belong to no call */
};

/*
 * Any function may be NULL. Each returns 0, or a negative errno to end the replay. They are called in order
 * for a thread, and threads take turns. Every call that is entered is left, and during both it is its
 * thread's top. A thread that is not running has calls left when it turns out that its stack is stale, and at
 * the end. Threads stay valid until calls_free().
 */
struct call_visitor {
	void *context;
	int (*enter)(void *context, struct thread *thread, struct call *call);
	int (*leave)(void *context, struct thread *thread, struct call *call);
	/* This time passed in the top itself, on thread->cpu. If the CPU was halted, it counts as `idle`. */
	int (*spend)(void *context, struct thread *thread, struct time_span span, bool halted);
	/*
	 * The thread did not run, which counts as `off_cpu` for each call on its stack. It then went on with
	 * them on `next_cpu`; that is -1 if the trace ends first.
	 */
	int (*wait)(void *context, struct thread *thread, struct time_span span, int next_cpu);
	/* `thread` is the one whose calls the gap has cut, if there are such and the query covers them. */
	int (*gap)(void *context, struct thread *thread, int cpu, uint64_t time, const struct gap *gap);
	/* Comes before the time and the branch at the range's end. Not for the first pass, and slower. */
	int (*execute)(void *context, struct thread *thread, const struct executed_range *executed);

	/* The last two are for the first pass. */

	/* The thread ran on thread->cpu. Its stack is still the one with which it stopped. */
	int (*run)(void *context, struct thread *thread, struct time_span span);
	/*
	 * Once for each CPU whose trace reaches the trigger, or ends before it with no gap: who ran then, and
	 * where. The address is 0 outside the traced code, and the stack is empty in a gap.
	 */
	int (*at_trigger)(void *context, struct thread *thread, uint64_t address);
};

struct call_options {
	/*
	 * `cpus` and `skip_ranges` are ignored: threads move between CPUs. The detail is that of the first
	 * pass, and at most DETAIL_CALLS.
	 */
	struct flow_options flow;
	bool recorder; /* keep the recorder's own work after the trigger */
	/* About how much memory the index may take; 0 for none. An outline is too rough for one. */
	size_t index_size;

	/*
	 * Either may be NULL. They see the first pass, in which a caller from before the window is entered
	 * only when a return reveals it, and those that never run come at the very end. So at DETAIL_CALLS
	 * every call is left as in a query, but for its `parent`, its `depth` and CALL_RESUMED.
	 */
	const struct call_visitor *first_visitor;
	const struct flow_visitor *first_flow;
};

/* A thread's stack, as it was at some point of the first pass. */
struct call_copies {
	struct call *calls; /* outermost first; for the owner to free */
	size_t depth, capacity;
	bool callers_unknown;
	size_t lineage, revealed;
};

int calls_copy_stack(const struct thread *thread, struct call_copies *copies);

struct calls;

/* Makes the first pass. The recording and the symbolizer must outlive the result. */
int calls_open(struct recording *recording, struct symbolizer *symbolizer, const struct call_options *options,
	       struct calls **result, struct error *error);
/*
 * Visits each call that was on a thread's stack at some instant that the query covers, by its time and by the
 * thread's CPU and name then. A thread that waits is on the CPU where it stopped. Calls and waits keep their
 * whole times, and `spend` is cut to the query's. Gaps pass by their time and CPU alone, since one may hide
 * the very task that is asked for.
 *
 * With query->call, that call is the outermost, and nothing outside it is visited. With query->among, those
 * calls are visited whole, and some of what lies around them. With query->inlined, inlined functions are
 * calls too.
 *
 * The answer is the same with an index and without. After an outline, odd code may turn out to have misled
 * the first pass: that is -ESTALE.
 */
int calls_replay(struct calls *calls, const struct query *query, const struct call_visitor *visitor,
		 struct error *error);
/* Puts the callers from before the window under a copy. Once for each. */
int calls_add_callers(const struct calls *calls, struct call_copies *copies);
/* These hold from calls_open() on. A replay meets more functions after an outline, and inlined ones. */
size_t calls_function_count(const struct calls *calls);
size_t calls_thread_count(const struct calls *calls);
const struct flow_totals *calls_totals(const struct calls *calls, size_t cpu_index);
void calls_free(struct calls *calls);
DEFINE_CLEANUP(struct calls *, calls_free)

/*
 * The flow events of one call at DETAIL_BRANCHES, in the order in which they ran: from the branch that
 * entered it, without the instructions up to that, to the one that left it. The calls need an index, and must
 * outlive it.
 */
struct call_flow;

int call_flow_open(struct calls *calls, const struct call_id *call, struct call_flow **result,
		   struct error *error);
/* As flow_next(), but it says which CPU. Each turn on one starts with a FLOW_TASK. */
int call_flow_next(struct call_flow *flow, size_t *cpu_index, struct flow_batch *batch);
void call_flow_free(struct call_flow *flow);
DEFINE_CLEANUP(struct call_flow *, call_flow_free)

/* "function", "syscall", "interrupt", "fault", "signal" */
const char *call_kind_name(enum call_kind kind);
