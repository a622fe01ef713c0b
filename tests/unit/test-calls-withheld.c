/*
 * A random program with known stacks, and parts of its code withheld: every caller that the replay shows was
 * there at that time. An argument says over how many seeds.
 */
#include "tests/unit/pt-fixture.h"

#include <inttypes.h>

#include "lib/calls/calls.h"

enum { BASE = 0x1000, FUNCTION_SIZE = 16, PID = 7, STEPS = 6000, TICK = 1000, RETURNS_KEPT = 64 };
/* Function 0 is the root. Those from HANDLER on run only in interrupts. */
enum { LONGJMP = 40, HANDLER, FUNCTIONS = 48, DEPTH_ENOUGH = 40 };
enum {
	COMPRESSES = 1,
	DEFERS_TIPS = 2,
	IN_USER_MODE = 4, /* with longjmp() unless it recurses; else with interrupts */
	RECURSES = 8,
	OVERFLOWS = 16,
	LACKS_NAMES = 32,
	VARIANTS = 64
};
enum operation { OP_RETURN, OP_SKIP, OP_CALL, OP_CALL_ANY, OP_TAIL_CALL, OP_UNKNOWN, OP_LONGJMP, OP_IRET };

static uint64_t seeds_wanted = 128;

struct true_frame {
	const struct true_frame *parent;
	unsigned function, return_to, depth;
	bool is_tail;
};

struct machine {
	struct fixture f;
	uint64_t seed;
	unsigned variant;
	uint8_t code[FUNCTIONS * FUNCTION_SIZE];
	struct {
		uint8_t operation, size;
		unsigned target;
	} program[FUNCTIONS * FUNCTION_SIZE];

	unsigned ip, returns[STEPS], return_top, return_count, dropping;
	bool interrupted;
	uint64_t time, branch_time, deferred[8];
	size_t deferred_count, next_sync;
	char outcomes[8];

	const struct true_frame *top;
	struct true_frame frames[STEPS + 1];
	size_t frame_count;
	struct moment {
		uint64_t time;
		const struct true_frame *top;
	} moments[STEPS + 1];
	size_t first_moment;
	bool follows_gap; /* the replay has shown no new call since one */
	struct tally {
		uint64_t calls, callers, kept, whole;
	} * tally;
};

static bool one_in(struct machine *m, unsigned count)
{
	return !random_below(&m->seed, count);
}

/* Returns its offset, or 0 for a function that calls nothing. */
static unsigned choose_callee(struct machine *m, unsigned function, bool may_recurse)
{
	unsigned end = function < HANDLER
			       ? LONGJMP + ((m->variant & (IN_USER_MODE | RECURSES)) == IN_USER_MODE)
			       : FUNCTIONS;

	if (may_recurse && (m->variant & RECURSES) && function && function < HANDLER && one_in(m, 6))
		return FUNCTION_SIZE * (1 + (unsigned)random_below(&m->seed, function));
	if (function + 1 >= end)
		return 0;
	return FUNCTION_SIZE * (function + 1 + (unsigned)random_below(&m->seed, MIN(end - function - 1, 9U)));
}

static unsigned assemble(struct machine *m, unsigned at, enum operation operation, unsigned target)
{
	static const struct {
		uint8_t size, bytes[5];
	} forms[] = {
		[OP_RETURN] = {1, "\xc3"},       [OP_SKIP] = {2, "\x74"},      [OP_CALL] = {5, "\xe8"},
		[OP_CALL_ANY] = {2, "\xff\xd0"}, [OP_TAIL_CALL] = {5, "\xe9"}, [OP_UNKNOWN] = {2, "\x0f\x04"},
		[OP_LONGJMP] = {2, "\xff\xe0"},  [OP_IRET] = {2, "\x48\xcf"}};
	unsigned next = at + forms[operation].size, displacement = target - next;

	memcpy(m->code + at, forms[operation].bytes, next - at);
	if (operation == OP_SKIP || operation == OP_CALL || operation == OP_TAIL_CALL)
		memcpy(m->code + at + 1, &displacement, next - at - 1);
	m->program[at].operation = operation;
	m->program[at].size = forms[operation].size;
	m->program[at].target = target;
	return next;
}

static void write_function(struct machine *m, unsigned function)
{
	unsigned at = function * FUNCTION_SIZE, end = at + FUNCTION_SIZE, callee;

	if (!function) {
		assemble(m, assemble(m, at, OP_CALL_ANY, 0), OP_TAIL_CALL, 0);
		return;
	}
	if (function == LONGJMP) {
		assemble(m, assemble(m, assemble(m, at, OP_SKIP, at + 4), OP_LONGJMP, 0), OP_RETURN, 0);
		return;
	}
	if (one_in(m, 60))
		at = assemble(m, at, OP_UNKNOWN, 0);
	/* A call to the next instruction would be none. */
	while (at + 9 <= end && (callee = choose_callee(m, function, true)) && !one_in(m, 8)) {
		bool direct = !one_in(m, 3);

		at = assemble(m, at, OP_SKIP, at + (direct ? 7 : 4));
		at = assemble(m, at, direct ? OP_CALL : OP_CALL_ANY, callee);
	}
	if (function != HANDLER && at + 5 < end && (callee = choose_callee(m, function, false)) &&
	    one_in(m, 2))
		assemble(m, at, OP_TAIL_CALL, callee);
	else
		assemble(m, at, function == HANDLER ? OP_IRET : OP_RETURN, 0);
}

static void flush(struct machine *m)
{
	if (*m->outcomes)
		put_tnt(&m->f, m->outcomes);
	for (size_t i = 0; i < m->deferred_count; i++)
		put_ip(&m->f, ppt_tip, m->deferred[i]);
	memset(m->outcomes, 0, sizeof(m->outcomes));
	m->deferred_count = 0;
}

static void send_outcome(struct machine *m, bool taken)
{
	m->branch_time = m->time;
	if (!m->dropping)
		m->outcomes[strlen(m->outcomes)] = taken ? 'T' : 'N';
	if (strlen(m->outcomes) == 6)
		flush(m);
}

static void send_target(struct machine *m, unsigned target, bool may_defer)
{
	m->branch_time = m->time;
	if (!m->dropping)
		m->deferred[m->deferred_count++] = BASE + target;
	if (!may_defer || !(m->variant & DEFERS_TIPS) || !*m->outcomes || m->deferred_count == 3)
		flush(m);
}

static void push(struct machine *m, unsigned target, unsigned return_to, bool is_tail)
{
	m->frames[m->frame_count] = (struct true_frame){m->top, target / FUNCTION_SIZE, return_to,
							m->top ? m->top->depth + 1 : 0, is_tail};
	m->top = &m->frames[m->frame_count++];
	m->ip = target;
}

static void pop(struct machine *m)
{
	while (m->top->is_tail)
		m->top = m->top->parent;
	m->ip = m->top->return_to;
	m->top = m->top->parent;
}

static void call(struct machine *m, unsigned target, unsigned next)
{
	m->returns[m->return_top++] = next;
	m->return_count += m->return_count < RETURNS_KEPT;
	push(m, target, next, false);
}

static void return_from_call(struct machine *m)
{
	bool has_entry = m->return_count;

	pop(m);
	m->return_count -= has_entry;
	if (has_entry && m->returns[--m->return_top] == m->ip && (m->variant & COMPRESSES))
		send_outcome(m, true);
	else
		send_target(m, m->ip, false);
}

static void execute(struct machine *m)
{
	unsigned target = m->program[m->ip].target, next = m->ip + m->program[m->ip].size;

	switch (m->program[m->ip].operation) {
	case OP_SKIP:
		m->ip = m->top->depth >= DEPTH_ENOUGH || (m->top->function == LONGJMP) != one_in(m, 3)
				? target
				: next;
		send_outcome(m, m->ip == target);
		break;
	case OP_CALL_ANY:
		call(m, choose_callee(m, m->top->function, true) ?: target, next);
		send_target(m, m->ip, true);
		break;
	case OP_CALL:
		call(m, target, next);
		break;
	case OP_TAIL_CALL:
		if (target)
			push(m, target, 0, true);
		m->ip = target;
		break;
	case OP_LONGJMP:
		do
			pop(m);
		while (m->top->parent && !one_in(m, 4));
		send_target(m, m->ip, true);
		break;
	case OP_IRET:
		pop(m);
		send_target(m, m->ip, false);
		m->interrupted = false;
		break;
	case OP_UNKNOWN:
		m->ip = next;
		break;
	default:
		return_from_call(m);
	}
}

/* Between two instructions. Returns false if an interrupt takes the place of the next. */
static bool send_other_packets(struct machine *m)
{
	if (m->dropping) {
		if (--m->dropping)
			return true;
		PUT(&m->f, ppt_ovf);
		put_tsc(&m->f, m->branch_time = m->time += TICK);
		put_ip(&m->f, ppt_fup, BASE + m->ip);
		m->return_count = 0;
	} else if (m->f.size >= m->next_sync) {
		flush(m);
		put_sync(&m->f, m->branch_time = m->time += TICK, BASE + m->ip);
		m->next_sync = m->f.size + 100 + random_below(&m->seed, 4000);
		m->return_count = 0;
	} else if (one_in(m, 12)) {
		flush(m);
		put_tsc(&m->f, m->time += TICK);
	} else if ((m->variant & OVERFLOWS) && one_in(m, 1500)) {
		flush(m);
		m->dropping = 1 + (unsigned)random_below(&m->seed, 60);
	} else if (!(m->variant & IN_USER_MODE) && !m->interrupted && one_in(m, 200)) {
		flush(m);
		put_ip(&m->f, ppt_fup, BASE + m->ip);
		push(m, HANDLER * FUNCTION_SIZE, m->ip, false);
		send_target(m, m->ip, false);
		m->interrupted = true;
		return false;
	}
	return true;
}

static const char *name_of(const struct machine *m, unsigned function, char name[static 8])
{
	if (!function)
		return m->variant & IN_USER_MODE ? "_start" : "common_startup_64";
	if (function == LONGJMP || function == HANDLER)
		return function == LONGJMP ? "longjmp" : "asm_common_interrupt";
	snprintf(name, 8, "f%u", function % FUNCTIONS);
	return name;
}

static void run_program(struct machine *m)
{
	static const struct task_switch switches[] = {{0, 0, {PID, PID}}};
	char names[FUNCTIONS * 8], *end = names;

	fixture_init(&m->f);
	m->f.manifest.pt.return_compression = m->variant & COMPRESSES;
	m->f.manifest.kernel_start = m->variant & IN_USER_MODE ? 1ULL << 63 : 0;
	m->f.switches = switches;
	m->f.switch_count = 1;
	m->f.seed = &m->seed;
	m->f.withholds_names = m->variant & LACKS_NAMES;
	m->f.withheld = 1 + (unsigned)random_below(&m->seed, 6);
	for (unsigned i = 0; i < FUNCTIONS; i++) {
		write_function(m, i);
		end += sprintf(end, "%s%s", i ? " " : "", name_of(m, i, (char[8]){0}));
	}
	fixture_map(&m->f, 0, m->variant & IN_USER_MODE ? PID : KERNEL_PID, BASE, m->code, sizeof(m->code),
		    names);
	push(m, 0, 0, false);
	m->moments[0].top = m->top;
	for (size_t i = 1; i <= STEPS; i++) {
		if (send_other_packets(m))
			execute(m);
		m->moments[i] = (struct moment){m->branch_time, m->top};
	}
	flush(m);
	m->f.manifest.trigger.time = m->time + TICK;
}

static bool is_gap(const struct call *call)
{
	return streq(call->function->label, "[gap]");
}

/* Whether the call is that frame, and its callers are the frame's. */
static bool is_true(const struct machine *m, const struct call *call, const struct true_frame *frame)
{
	if (call->function->symbol &&
	    !streq(call->function->label, name_of(m, frame->function, (char[8]){0})))
		return false;
	if (!call->parent)
		return true;

	bool apart = is_gap(call->parent);

	/* A return does not reveal a function that made a tail call, and a jump to no name is none. */
	for (const struct true_frame *at = frame; at->parent; at = at->parent) {
		if (is_true(m, apart ? call->parent->parent : call->parent, at->parent))
			return true;
		if (!apart && !at->is_tail && !(at->parent->is_tail && (m->variant & LACKS_NAMES)))
			break;
	}
	return false;
}

/* The stack of a moment at the call's start that bears it out, or NULL. */
static const struct true_frame *find_truth(struct machine *m, const struct call *call)
{
	/* Where a gap ends the time is that of the packet, which may be later than the branch before. */
	while (m->first_moment < STEPS && m->moments[m->first_moment + 1].time < call->start)
		m->first_moment++;
	for (size_t i = m->first_moment; i <= STEPS && m->moments[i].time <= call->start; i++)
		for (const struct true_frame *frame = m->moments[i].top; frame;
		     frame = call->flags & CALL_ENTERED_BEFORE ? frame->parent : NULL)
			if (is_true(m, call, frame))
				return frame;
	return NULL;
}

static void print_mismatch(const struct machine *m, const struct call *call)
{
	print_error("shown at %" PRIu64 ":", call->start);
	for (const struct call *at = call; at; at = at->parent)
		print_error(" %s", at->function->label);
	for (size_t i = m->first_moment; i <= STEPS && m->moments[i].time <= call->start; i++) {
		print_error("\ntrue at %" PRIu64 ":", m->moments[i].time);
		for (const struct true_frame *at = m->moments[i].top; at; at = at->parent)
			print_error(" f%u%s", at->function, at->is_tail ? " (tail)" : "");
	}
}

static int judge(void *context, struct thread *thread UNUSED, struct call *call)
{
	struct machine *m = context;

	if (is_gap(call))
		return 0;

	const struct true_frame *truth = find_truth(m, call);
	unsigned kept = 0;

	if (!truth) {
		print_mismatch(m, call);
		return -EINVAL;
	}
	if ((call->flags & CALL_ENTERED_BEFORE) || !m->follows_gap)
		return 0;
	m->follows_gap = false;
	for (const struct call *at = call->parent; at; at = at->parent)
		kept += !is_gap(at);
	m->tally->calls++;
	m->tally->callers += truth->depth;
	m->tally->kept += kept;
	m->tally->whole += !thread->callers_unknown;
	return 0;
}

static int note_gap(void *context, struct thread *thread UNUSED, int cpu UNUSED, uint64_t time UNUSED,
		    const struct gap *gap UNUSED)
{
	((struct machine *)context)->follows_gap = true;
	return 0;
}

static void judge_seed(uint64_t seed, struct tally *tally)
{
	CLEANUP(freep) struct machine *m = calloc(1, sizeof(*m));

	assert_non_null(m);
	m->seed = seed;
	m->variant = seed % VARIANTS;
	m->tally = tally;
	run_program(m);

	CLEANUP(decoded_done) struct decoded decoded = decode_fixture(&m->f);
	CLEANUP(symbolizer_freep) struct symbolizer *symbolizer = NULL;
	CLEANUP(calls_freep) struct calls *calls = NULL;

	assert_int_equal(symbolizer_new(decoded.recording, &symbolizer), 0);
	assert_int_equal(calls_open(decoded.recording, symbolizer, &(struct call_options){.flow.threads = 1},
				    &calls, NULL),
			 0);

	const struct query all = query_all(decoded.recording);

	if (calls_replay(calls, &all, &(struct call_visitor){.context = m, .enter = judge, .gap = note_gap},
			 NULL) < 0)
		fail_msg("seed %" PRIu64 ": that stack never was", seed);
	fixture_done(&m->f);
}

TEST(no_caller_is_wrong_where_code_is_withheld)
{
	/* The least is well above what later returns alone reveal, which has no wrong caller either. */
	static const struct {
		const char *what;
		unsigned least_percent;
	} groups[] = {
		{"no return compression", 60}, {"return compression", 30}, {"recursion or overflows", 15}};
	struct tally tallies[ARRAY_SIZE(groups)] = {0};

	for (uint64_t seed = 0; seed < seeds_wanted; seed++)
		judge_seed(seed, &tallies[seed & (RECURSES | OVERFLOWS) ? 2 : seed & COMPRESSES]);
	for (size_t i = 0; i < ARRAY_SIZE(groups); i++) {
		const struct tally *t = &tallies[i];

		print_message(
			"# %s: after %" PRIu64
			" gaps, %.1f%% of the callers are shown, and %.1f%% of the stacks reach the root\n",
			groups[i].what, t->calls, 100.0 * (double)t->kept / (double)t->callers,
			100.0 * (double)t->whole / (double)t->calls);
		assert_true(100 * t->kept >= groups[i].least_percent * t->callers);
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(no_caller_is_wrong_where_code_is_withheld)};

	if (argc > 1)
		seeds_wanted = strtoull(argv[1], NULL, 10);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
