#include "daemon/triggers/latency-probe.h"

#include <asm/ptrace.h>
#include <bpf/bpf.h>

#include "daemon/sys/bpf-instructions.h"

/* A program's context is the task's registers, of which the general ones come first. */
#if defined(__aarch64__)
enum { GENERAL_REGISTERS = 31 };
#define STACK_POINTER offsetof(struct user_pt_regs, sp)
#define GOROUTINE offsetof(struct user_pt_regs, regs[28])
#else
enum { GENERAL_REGISTERS = 15 };
#define STACK_POINTER offsetof(struct pt_regs, rsp)
#define GOROUTINE offsetof(struct pt_regs, r14)
#endif

/* Of stack.hi in Go's runtime.g. */
enum { GO_STACK_TOP = 8 };
enum { CALLS_MAX = 16384 };
enum { CONTEXT = 6, START, FINGERPRINT };

struct key {
	uint64_t task, goroutine, stack;
};

/* One that an exception or a longjmp has ended stays, until the next call with its key replaces it. */
struct open_call {
	uint64_t start;
	uint64_t jump; /* the fingerprint of the registers at its last tail jump */
};

struct frame {
	struct key key;
	struct open_call open;
	struct slow_call slow;
};

#define ON_CALLS(probe, helper) SET_MAP(R1, (probe)->calls), SET_ADDRESS(R2, key), HELPER(helper)

/* popped is by how much the stack pointer has risen since the entry. */
static void emit_key(struct listing *listing, enum call_key key, int popped)
{
	EMIT(listing, WITH_REGISTER(MOV, CONTEXT, R1), CLEAR(FRAME, AT(key.goroutine)),
	     CLEAR(FRAME, AT(key.stack)), HELPER(get_current_pid_tgid), STORE(FRAME, AT(slow.tid), R0));
	if (key == CALL_KEY_THREAD) {
		/* The idle tasks all have the number 0, and are told apart by their CPU. */
		size_t has_number = EMIT(listing, UNLESS_ZERO(R0));

		EMIT(listing, HELPER(get_smp_processor_id), WITH_VALUE(LSH, R0, 32));
		land(listing, has_number);
		EMIT(listing, STORE(FRAME, AT(key.task), R0));
		return;
	}
	/* Not the thread: a coroutine may be resumed by another. */
	EMIT(listing, WITH_VALUE(RSH, R0, 32), STORE(FRAME, AT(key.task), R0));
	if (key == CALL_KEY_GOROUTINE)
		EMIT(listing, LOAD(R3, CONTEXT, GOROUTINE), STORE(FRAME, AT(key.goroutine), R3),
		     WITH_VALUE(ADD, R3, GO_STACK_TOP), SET_ADDRESS(R1, key.stack), SET(R2, sizeof(uint64_t)),
		     HELPER(copy_from_user));
	EMIT(listing, LOAD(R0, FRAME, AT(key.stack)), LOAD(R1, CONTEXT, STACK_POINTER),
	     WITH_REGISTER(SUB, R0, R1), WITH_VALUE(ADD, R0, popped), STORE(FRAME, AT(key.stack), R0));
}

/* A jump changes no register. That tells an arrival by a jump, even a conditional one, from a new call. */
static void emit_fingerprint(struct listing *listing)
{
	EMIT(listing, SET(FINGERPRINT, 0));
	for (int i = 0; i < GENERAL_REGISTERS; i++)
		EMIT(listing, LOAD(R0, CONTEXT, i * sizeof(uint64_t)), WITH_REGISTER(ADD, FINGERPRINT, R0),
		     WITH_VALUE(MUL, FINGERPRINT, 0x01000193));
	EMIT(listing, WITH_VALUE(LSH, FINGERPRINT, 1), WITH_VALUE(OR, FINGERPRINT, 1));
}

static void emit_entry(struct listing *listing, const struct latency_probe *probe, bool is_timed)
{
	const int jump = offsetof(struct open_call, jump);
	size_t none = EMIT(listing, ON_CALLS(probe, map_lookup_elem), IF_ZERO(R0));
	size_t ended = EMIT(listing, LOAD(R1, R0, jump), IF(JNE, R1, FINGERPRINT));
	size_t goes_on = EMIT(listing, CLEAR(R0, jump), ALWAYS);

	land(listing, none);
	land(listing, ended);
	if (is_timed)
		EMIT(listing, HELPER(ktime_get_ns), STORE(FRAME, AT(open.start), R0),
		     CLEAR(FRAME, AT(open.jump)), SET_ADDRESS(R3, open), SET(R4, BPF_ANY),
		     ON_CALLS(probe, map_update_elem));
	else
		EMIT(listing, ON_CALLS(probe, map_delete_elem));
	land(listing, goes_on);
}

static void emit_tail_jump(struct listing *listing, const struct latency_probe *probe)
{
	size_t none = EMIT(listing, ON_CALLS(probe, map_lookup_elem), IF_ZERO(R0));

	EMIT(listing, STORE(R0, offsetof(struct open_call, jump), FINGERPRINT));
	land(listing, none);
}

/* A call that may stay in the function is kept, unless it is slow already. */
static void emit_exit(struct listing *listing, const struct latency_probe *probe, bool returns)
{
	size_t none = EMIT(listing, ON_CALLS(probe, map_lookup_elem), IF_ZERO(R0));

	EMIT(listing, LOAD(START, R0, offsetof(struct open_call, start)),
	     STORE(FRAME, AT(slow.start), START));
	if (returns)
		EMIT(listing, ON_CALLS(probe, map_delete_elem));

	size_t quick =
		EMIT(listing, HELPER(ktime_get_ns), STORE(FRAME, AT(slow.end), R0),
		     WITH_REGISTER(SUB, R0, START), SET_WIDE(R1, 0, probe->threshold), IF(JLE, R0, R1));

	if (!returns)
		EMIT(listing, ON_CALLS(probe, map_delete_elem));
	EMIT(listing, HELPER(get_smp_processor_id), STORE_HALF(FRAME, AT(slow.cpu), R0), SET(R0, !returns),
	     STORE_HALF(FRAME, AT(slow.goes_on), R0));
	EMIT(listing, SET_MAP(R1, probe->ring), SET_ADDRESS(R2, slow), SET(R3, sizeof(struct slow_call)),
	     SET(R4, 0), HELPER(ringbuf_output));
	land(listing, none);
	land(listing, quick);
}

static int load_program(const struct latency_probe *probe, unsigned roles)
{
	/* Only a program that may sleep can read the goroutine. */
	LIBBPF_OPTS(bpf_prog_load_opts, options,
		    .prog_flags = probe->key == CALL_KEY_GOROUTINE ? BPF_F_SLEEPABLE : 0);
	struct listing listing = {0};

	emit_key(&listing, probe->key, roles & PROBE_RETURN_SITE ? (int)probe->call_pushes : 0);
	if (roles & (PROBE_ENTRY | PROBE_TAIL_ENTRY | PROBE_TAIL_JUMP))
		emit_fingerprint(&listing);
	if (roles & (PROBE_ENTRY | PROBE_TAIL_ENTRY))
		emit_entry(&listing, probe, roles & PROBE_ENTRY);
	if (roles & PROBE_TAIL_JUMP)
		emit_tail_jump(&listing, probe);
	else if (roles & (PROBE_RETURN | PROBE_RETURN_SITE | PROBE_LAST_SIGHT))
		emit_exit(&listing, probe, !(roles & PROBE_LAST_SIGHT));
	/* With 0, so that the perf event records nothing. */
	EMIT(&listing, SET(R0, 0), EXIT);
	return bpf_prog_load(BPF_PROG_TYPE_KPROBE, "lookback_timing", "", listing.code, listing.count,
			     &options);
}

static int explain(const struct latency_probe *probe, int code, struct error *error)
{
	return error_set(error, code, "SlowerThan= needs BPF, and Linux %s: %m",
			 probe->key == CALL_KEY_GOROUTINE ? "6.0 for Go" : "5.8");
}

int latency_probe_program(struct latency_probe *probe, unsigned roles, struct error *error)
{
	int *program = &probe->programs[roles % PROBE_ROLES_END];

	if (*program < 0)
		*program = load_program(probe, roles);
	return *program < 0 ? explain(probe, *program, error) : *program;
}

void latency_probe_init(struct latency_probe *probe)
{
	*probe = (struct latency_probe){.calls = -1, .ring = -1};
	memset(probe->programs, -1, sizeof(probe->programs));
}

int latency_probe_load(struct latency_probe *probe, enum call_key key, unsigned call_pushes,
		       uint64_t threshold, struct error *error)
{
	probe->key = key;
	probe->call_pushes = call_pushes;
	probe->threshold = threshold;

	int r = probe->calls = bpf_map_create(BPF_MAP_TYPE_LRU_HASH, "lookback_calls", sizeof(struct key),
					      sizeof(struct open_call), CALLS_MAX, NULL);

	if (r >= 0)
		r = probe->ring = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "lookback_slow", 0, 0,
						 (uint32_t)getpagesize(), NULL);
	return r < 0 ? explain(probe, r, error) : 0;
}

void latency_probe_done(struct latency_probe *probe)
{
	for (size_t i = 0; i < ARRAY_SIZE(probe->programs); i++)
		closep(&probe->programs[i]);
	closep(&probe->ring);
	closep(&probe->calls);
}
