/* What is known of functions by their names: all of the kernel's that matter, and a few of the C library's.
 */
#pragma once

#include "common/base/util.h"

/* How the kernel names the padding before a function. Going there is going to the function's start. */
#define PADDING_PREFIX "__pfx_"
/* On x86, the next task runs from here on. */
#define TASK_SWITCH_FUNCTION "__switch_to"
/* A kernel that has this was built with retpolines. */
#define RETPOLINE_FUNCTION "__x86_indirect_thunk_rax"

/* The part that a function plays in calls and returns. */
enum role {
	ROLE_PLAIN,
	ROLE_ANONYMOUS,   /* stands for all the code of an object whose bounds nothing gives */
	ROLE_LABEL,       /* going there is no call: return thunks, and parts of the kernel's entry code */
	ROLE_STUB,        /* only passes a branch on: retpolines, static call trampolines */
	ROLE_PLT,         /* likewise, but perhaps through the lazy resolver */
	ROLE_LOCAL_CALLS, /* calls and returns within itself */
	ROLE_SYSCALL_ENTRY,
	ROLE_INTERRUPT_ENTRY,
	ROLE_FAULT_ENTRY,
	ROLE_SHARED_ENTRY, /* of all three, with FRED and on arm64: a handler then tells which it was */
	ROLE_INTERRUPT_HANDLER,
	ROLE_FAULT_HANDLER,
	ROLE_SYSCALL_HANDLER,
	ROLE_SCHEDULER,
	ROLE_TASK_START, /* where a new task first runs */
	ROLE_EXIT,
	ROLE_ROOT, /* has no caller */
	ROLE_SETJMP,
	ROLE_UNWINDER,     /* leaves by a jump to one of its callers */
	ROLE_SWAP_CONTEXT, /* returns on another stack */
	ROLE_SET_CONTEXT,  /* likewise, for good */
};

/* What else its name says. It may have several. */
enum name_trait {
	NAME_RETURN_THUNK = 1 << 0, /* stands for the return of whichever function jumps there */
	NAME_MAY_RETURN_TWICE = 1 << 1,
	NAME_PLUMBING = 1 << 2,  /* only leads from the kernel's entry to a handler */
	NAME_SLEEPS = 1 << 3,    /* gives up the CPU, and says nothing of why */
	NAME_PREEMPTS = 1 << 4,  /* a task that gives up the CPU from here has not asked to */
	NAME_SCHEDULES = 1 << 5, /* any function of the scheduler, also one that says why */
	NAME_PANICS = 1 << 6,
	NAME_PRINTS = 1 << 7, /* to the kernel's log */
	NAME_PROBES = 1 << 8, /* only leads from a probe or a tracepoint to its BPF program */
};

enum role role_of_name(const char *name, bool in_kernel);
/* Which of these traits it has. */
unsigned traits_of_name(const char *name, bool in_kernel, unsigned traits);
/* Of the kernel's entries and handlers: "page fault", "execve". Else "". */
void event_of_name(const char *name, char *out, size_t size);

enum { SYSCALL_NAME_MAX = 64 };

enum syscall_part {
	SYSCALL_PART_NONE,
	SYSCALL_PART_ENTRY,   /* every system call goes through it, and nothing else does */
	SYSCALL_PART_HANDLER, /* of one system call */
	SYSCALL_PART_BODY,    /* one system call's handler may jump to it, and no other's does */
};

/* Of a kernel function. For a handler or a body it fills `out`: "read" for __x64_sys_read. */
enum syscall_part syscall_of_name(const char *name, char out[static SYSCALL_NAME_MAX]);
