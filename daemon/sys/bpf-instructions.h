/* For BPF programs that are put together at run time. Fixed ones are written in C: see daemon/bpf.mk. */
#pragma once

#include <assert.h>
#include <linux/bpf.h>
#include <stddef.h>

#include "common/base/util.h"

enum { R0, R1, R2, R3, R4, R5, FRAME = 10 };

/* A program's stack is the struct frame of its file. */
#define AT(member) ((int)offsetof(struct frame, member) - (int)sizeof(struct frame))

#define INSTRUCTION(operation, to, from, offset, value)                                                      \
	{                                                                                                    \
		.code = (operation), .dst_reg = (to), .src_reg = (from), .off = (offset), .imm = (value)     \
	}
#define WITH_VALUE(operation, to, value) INSTRUCTION(BPF_ALU64 | BPF_##operation | BPF_K, to, 0, 0, value)
#define WITH_REGISTER(operation, to, from) INSTRUCTION(BPF_ALU64 | BPF_##operation | BPF_X, to, from, 0, 0)
#define SET(to, value) WITH_VALUE(MOV, to, value)
#define SET_WIDE(to, kind, value)                                                                            \
	INSTRUCTION(BPF_LD | BPF_DW | BPF_IMM, to, kind, 0, (int32_t)(value)),                               \
		INSTRUCTION(0, 0, 0, 0, (int32_t)((uint64_t)(value) >> 32))
#define SET_MAP(to, fd) SET_WIDE(to, BPF_PSEUDO_MAP_FD, fd)
#define SET_ADDRESS(to, member) WITH_REGISTER(MOV, to, FRAME), WITH_VALUE(ADD, to, AT(member))
#define LOAD(to, base, offset) INSTRUCTION(BPF_LDX | BPF_MEM | BPF_DW, to, base, offset, 0)
#define STORE(base, offset, from) INSTRUCTION(BPF_STX | BPF_MEM | BPF_DW, base, from, offset, 0)
#define STORE_HALF(base, offset, from) INSTRUCTION(BPF_STX | BPF_MEM | BPF_W, base, from, offset, 0)
#define CLEAR(base, offset) INSTRUCTION(BPF_ST | BPF_MEM | BPF_DW, base, 0, offset, 0)
#define HELPER(name) INSTRUCTION(BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_##name)
#define IF_ZERO(tested) INSTRUCTION(BPF_JMP | BPF_JEQ | BPF_K, tested, 0, 0, 0)
#define UNLESS_ZERO(tested) INSTRUCTION(BPF_JMP | BPF_JNE | BPF_K, tested, 0, 0, 0)
#define IF(comparison, left, right) INSTRUCTION(BPF_JMP | BPF_##comparison | BPF_X, left, right, 0, 0)
#define IF_VALUE(comparison, left, value) INSTRUCTION(BPF_JMP | BPF_##comparison | BPF_K, left, 0, 0, value)
#define ALWAYS INSTRUCTION(BPF_JMP | BPF_JA, 0, 0, 0, 0)
#define EXIT INSTRUCTION(BPF_JMP | BPF_EXIT, 0, 0, 0, 0)

struct listing {
	struct bpf_insn code[256];
	size_t count;
};

/* Returns the index of the last one, which if it is a jump is for land(). */
static inline size_t emit(struct listing *listing, const struct bpf_insn *code, size_t count)
{
	assert(count <= ARRAY_SIZE(listing->code) - listing->count);
	memcpy(listing->code + listing->count, code, count * sizeof(*code));
	listing->count += count;
	return listing->count - 1;
}
#define EMIT(listing, ...)                                                                                   \
	emit(listing, (const struct bpf_insn[]){__VA_ARGS__}, ARRAY_SIZE(((struct bpf_insn[]){__VA_ARGS__})))

/* Makes a jump lead to the instruction that is emitted next. */
static inline void land(struct listing *listing, size_t jump)
{
	listing->code[jump].off = (int16_t)(listing->count - jump - 1);
}

static inline void jump_back(struct listing *listing, size_t jump, size_t target)
{
	assert(target <= jump);
	listing->code[jump].off = (int16_t)(target - jump - 1);
}
