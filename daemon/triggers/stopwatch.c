/* The programs are few enough instructions to be written out, which spares the build a BPF compiler. */
#include "daemon/triggers/stopwatch.h"

#include <bpf/bpf.h>

enum { THREADS_MAX = 16384 };
enum { R0, R1, R2, R3, R4, SAVED = 6, FRAME = 10 };

/* In the programs' frames: the key of the thread, and its struct slow_call. */
enum { KEY = -8, CALL = KEY - (int)sizeof(struct slow_call) };
#define AT(member) (CALL + (int)offsetof(struct slow_call, member))

#define INSTRUCTION(operation, to, from, offset, value)                                                      \
	{                                                                                                    \
		.code = (operation), .dst_reg = (to), .src_reg = (from), .off = (offset), .imm = (value)     \
	}
#define SET(to, value) INSTRUCTION(BPF_ALU64 | BPF_MOV | BPF_K, to, 0, 0, value)
#define SET_WIDE(to, kind, value)                                                                            \
	INSTRUCTION(BPF_LD | BPF_DW | BPF_IMM, to, kind, 0, (int32_t)(value)),                               \
		INSTRUCTION(0, 0, 0, 0, (int32_t)((uint64_t)(value) >> 32))
#define SET_MAP(to, fd) SET_WIDE(to, BPF_PSEUDO_MAP_FD, fd)
#define SET_ADDRESS(to, offset)                                                                              \
	INSTRUCTION(BPF_ALU64 | BPF_MOV | BPF_X, to, FRAME, 0, 0),                                           \
		INSTRUCTION(BPF_ALU64 | BPF_ADD | BPF_K, to, 0, 0, offset)
#define LOAD(to, from) INSTRUCTION(BPF_LDX | BPF_MEM | BPF_DW, to, from, 0, 0)
#define STORE(offset, from) INSTRUCTION(BPF_STX | BPF_MEM | BPF_DW, FRAME, from, offset, 0)
#define SUBTRACT(to, from) INSTRUCTION(BPF_ALU64 | BPF_SUB | BPF_X, to, from, 0, 0)
#define SHIFT_LEFT(to, bits) INSTRUCTION(BPF_ALU64 | BPF_LSH | BPF_K, to, 0, 0, bits)
#define HELPER(name) INSTRUCTION(BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_##name)
#define SKIP_UNLESS_ZERO(tested, count) INSTRUCTION(BPF_JMP | BPF_JNE | BPF_K, tested, 0, count, 0)
#define SKIP_IF_ABOVE(left, right, count) INSTRUCTION(BPF_JMP | BPF_JGT | BPF_X, left, right, count, 0)
/* With 0, so that the perf event records nothing. It is two instructions. */
#define FINISH SET(R0, 0), INSTRUCTION(BPF_JMP | BPF_EXIT, 0, 0, 0, 0)

/* The idle tasks all have the number 0, and are told apart by their CPU. */
#define FIND_KEY                                                                                             \
	HELPER(get_current_pid_tgid), STORE(AT(tid), R0), SKIP_UNLESS_ZERO(R0, 2),                           \
		HELPER(get_smp_processor_id), SHIFT_LEFT(R0, 32), STORE(KEY, R0)

static int load(const char *name, const struct bpf_insn *program, size_t count)
{
	return bpf_prog_load(BPF_PROG_TYPE_KPROBE, name, "", program, count, NULL);
}

/* A new entry replaces the old, so a call that never returned cannot lend its start to a later one. */
static int load_entry(const struct stopwatch *stopwatch)
{
	// clang-format off
	const struct bpf_insn program[] = {
		FIND_KEY,
		HELPER(ktime_get_ns), STORE(AT(start), R0),
		SET_MAP(R1, stopwatch->starts), SET_ADDRESS(R2, KEY), SET_ADDRESS(R3, AT(start)), SET(R4, BPF_ANY),
		HELPER(map_update_elem),
		FINISH,
	};
	// clang-format on

	return load("lookback_entry", program, ARRAY_SIZE(program));
}

static int load_exit(const struct stopwatch *stopwatch, uint64_t threshold)
{
	// clang-format off
	const struct bpf_insn program[] = {
		FIND_KEY,
		SET_MAP(R1, stopwatch->starts), SET_ADDRESS(R2, KEY), HELPER(map_lookup_elem),
		SKIP_UNLESS_ZERO(R0, 2), FINISH,
		LOAD(SAVED, R0), STORE(AT(start), SAVED),
		SET_MAP(R1, stopwatch->starts), SET_ADDRESS(R2, KEY), HELPER(map_delete_elem),
		HELPER(ktime_get_ns), STORE(AT(end), R0),
		SUBTRACT(R0, SAVED), SET_WIDE(R1, 0, threshold),
		SKIP_IF_ABOVE(R0, R1, 2), FINISH,
		HELPER(get_smp_processor_id), STORE(AT(cpu), R0),
		SET_MAP(R1, stopwatch->ring), SET_ADDRESS(R2, CALL), SET(R3, sizeof(struct slow_call)), SET(R4, 0),
		HELPER(ringbuf_output),
		FINISH,
	};
	// clang-format on

	return load("lookback_exit", program, ARRAY_SIZE(program));
}

int stopwatch_load(struct stopwatch *stopwatch, uint64_t threshold, struct error *error)
{
	int r = stopwatch->starts = bpf_map_create(BPF_MAP_TYPE_LRU_HASH, "lookback_starts", sizeof(uint64_t),
						   sizeof(uint64_t), THREADS_MAX, NULL);

	if (r >= 0)
		r = stopwatch->ring = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "lookback_slow", 0, 0,
						     (uint32_t)getpagesize(), NULL);
	if (r >= 0)
		r = stopwatch->on_entry = load_entry(stopwatch);
	if (r >= 0)
		r = stopwatch->on_exit = load_exit(stopwatch, threshold);
	return r < 0 ? error_set(error, r, "SlowerThan= needs BPF, and Linux 5.8: %m") : 0;
}

void stopwatch_done(struct stopwatch *stopwatch)
{
	closep(&stopwatch->on_exit);
	closep(&stopwatch->on_entry);
	closep(&stopwatch->ring);
	closep(&stopwatch->starts);
}
