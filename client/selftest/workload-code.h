/*
 * The workload's machine code. It is assembly, so that neither a compiler's flags nor a decoder have a say in
 * which branches it takes and what its stacks are. Also included by workload-code.S.
 */
#pragma once

/* A round of the path is one byte of a script: whether to call, which callee to call, and an action. */
#define ROUND_CALLS 1
#define ROUND_CALLEE_SHIFT 1
#define ROUND_ACTION_SHIFT 3
#define CALLEES 4
/* Deeper than the 64 returns that Intel PT can compress. */
#define RECURSION_DEPTH 80

/* Each branch that the path can take: its name, its kind, and its labels. One into the kernel ends where user
 * code goes on. */
#define PATH_EDGES(X)                                                                                        \
	X(SKIP, CONDITIONAL, skip, choose_callee)                                                            \
	X(CALL, CALL, call, leaf)                                                                            \
	X(RETURN, RETURN, leaf, choose_callee)                                                               \
	X(CALL_0, INDIRECT_CALL, call_callee, callee_0)                                                      \
	X(CALL_1, INDIRECT_CALL, call_callee, callee_1)                                                      \
	X(CALL_2, INDIRECT_CALL, call_callee, callee_2)                                                      \
	X(CALL_3, INDIRECT_CALL, call_callee, callee_3)                                                      \
	X(RETURN_0, RETURN, return_0, choose_action)                                                         \
	X(RETURN_1, RETURN, return_1, choose_action)                                                         \
	X(RETURN_2, RETURN, return_2, choose_action)                                                         \
	X(RETURN_3, RETURN, return_3, choose_action)                                                         \
	X(TO_NOTHING, INDIRECT_JUMP, act, nothing)                                                           \
	X(TO_SYSCALL, INDIRECT_JUMP, act, syscall)                                                           \
	X(TO_SIGNAL, INDIRECT_JUMP, act, signal)                                                             \
	X(TO_FAULT, INDIRECT_JUMP, act, fault)                                                               \
	X(TO_MIGRATION, INDIRECT_JUMP, act, migration)                                                       \
	X(TO_RECURSION, INDIRECT_JUMP, act, recursion)                                                       \
	X(FROM_NOTHING, JUMP, after_nothing, next)                                                           \
	X(FROM_SYSCALL, JUMP, after_syscall, next)                                                           \
	X(FROM_SIGNAL, JUMP, after_signal, next)                                                             \
	X(FROM_FAULT, JUMP, after_fault, next)                                                               \
	X(FROM_MIGRATION, JUMP, after_migration, next)                                                       \
	X(FROM_RECURSION, JUMP, after_recursion, next)                                                       \
	X(GETPPID, SYSCALL, getppid, after_syscall)                                                          \
	X(KILL, SYSCALL, kill, handler)                                                                      \
	X(LEAVE_HANDLER, RETURN, leave_handler, restorer)                                                    \
	X(SIGRETURN, SYSCALL, sigreturn, after_signal)                                                       \
	X(MADVISE, SYSCALL, madvise, touch)                                                                  \
	X(FAULT, INTERRUPT, store, store)                                                                    \
	X(MIGRATE, SYSCALL, set_affinity, after_migration)                                                   \
	X(RECURSE, CALL, recurse, descend)                                                                   \
	X(DESCEND, CALL, deeper, descend)                                                                    \
	X(BOTTOM, CONDITIONAL, at_bottom, ascend)                                                            \
	X(ASCEND, RETURN, up, ascend)                                                                        \
	X(SURFACE, RETURN, up, after_recursion)                                                              \
	X(AGAIN, CONDITIONAL, again, round)

/* Offsets in struct path_calls. */
#define CALLS_GETPPID 0
#define CALLS_KILL 32
#define CALLS_MADVISE 64
#define CALLS_SET_AFFINITY 96

#ifndef __ASSEMBLER__
#include <stdint.h>

enum action {
	ACTION_NOTHING,
	ACTION_SYSCALL,
	ACTION_SIGNAL,
	ACTION_FAULT,
	ACTION_MIGRATION,
	ACTION_RECURSION
};

struct system_call {
	uint64_t number, arguments[3];
};

/* madvise() drops the page that the path then stores to. */
struct path_calls {
	struct system_call getppid, kill, madvise, set_affinity;
};

/* From selftest_path, in the order of PATH_EDGES. */
extern const struct edge_offsets {
	uint32_t from, to;
} selftest_edges[];

/* Runs each round up to `end`. Its signal needs selftest_handler, with selftest_restorer. */
void selftest_path(const uint8_t *script, const uint8_t *end, const struct path_calls *calls);
extern const char selftest_handler[], selftest_restorer[];
/* The path's last instruction, which returns. */
extern const char selftest_path_end[];

/* Calls one of the next three. All keep frame pointers. */
void selftest_enter(uint64_t argument, void (*function)(uint64_t));
/* Both call selftest_spin(), which takes this many rounds of random branches. */
void selftest_first(uint64_t rounds);
void selftest_second(uint64_t rounds);
/* Calls selftest_sleep(), which makes the struct system_call at this address. */
void selftest_wait(uint64_t call);
/* The part of selftest_spin() that has its frame. */
extern const char selftest_spin_loop[], selftest_spin_loop_end[];
#endif
