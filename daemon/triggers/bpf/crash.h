/* Between crash.bpf.c and its watcher. */
#pragma once

#include "daemon/triggers/bpf/task-facts.h"

enum { FAULT_FRAMES_MAX = 127, SAVED_REGISTERS_MAX = 34 };

/* A signal that an instruction has raised. */
struct fault {
	__u64 time; /* on CLOCK_MONOTONIC */
	__u64 address;
	__u32 signal, has_address;
	__u32 tid, cpu;
	char comm[16];
	/* These only if the program has a handler for it. */
	__u64 link, frame_count, frames[FAULT_FRAMES_MAX];
	__u64 registers[SAVED_REGISTERS_MAX]; /* the start of the kernel's pt_regs */
};

struct crash {
	struct task_facts task;
	__u32 signal, exit_status; /* one of them */
	__s32 code;                /* the signal's si_code */
	__u32 was_caught;          /* the fault came earlier, and went to a handler */
	__u64 time;
	struct fault fault; /* if there was none, its signal is 0 and its registers are those of the death */
};
