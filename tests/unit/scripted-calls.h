/*
 * A machine that makes the calls that a script names, at the times that it names, and writes its Intel PT
 * trace as a snapshot. All CPUs share one clock, which starts 10 ms before the trigger.
 */
#pragma once

#include "tests/unit/test.h"

enum { SCRIPT_CPUS_MAX = 20 };

/*
 * Threads are numbered from 100 to 199, and each ten are a process whose leader is called "sample-program".
 * Thread 0 is the CPU's idle task. A function whose name starts with "k:" is the kernel's, and the snapshot
 * lacks the code of those that have "missing" in their names.
 */
void script_begin(bool traces_kernel);
/* Returns the snapshot's path, which holds until the next script begins. */
const char *script_end(void);

/* Before a thread is first seen: the calls that it is in, outermost first. */
void thread_is_in(int32_t tid, const char *const *names);
#define THREAD_IS_IN(tid, ...) thread_is_in(tid, (const char *const[]){__VA_ARGS__, NULL})
/* The CPU's trace starts now, in this thread. What follows happens on that CPU. */
void start_cpu(int cpu, int32_t tid);
void on_cpu(int cpu);
/* The CPU's trace ends now. */
void stop_cpu(void);

/* Times are in microseconds. */
void work(uint64_t time);
void enter(const char *name);
void tail_call(const char *name);
void enter_syscall(void);
void enter_interrupt(const char *entry);
/* Ends the innermost call, with the tail calls that it made. */
void leave(void);
void call_for(const char *name, uint64_t time);
/* Calls __switch_to_asm, which returns in the other thread. */
void switch_to(int32_t tid);
/* Calls swapcontext, which returns on the thread's other stack. */
void swap_context(void);
void set_jump(void);
/* Back to the outermost call that has set one, if any has. */
void long_jump(void);
void rename_thread(const char *name);
void take_sample(void);
/* An overflow drops the packets between the two. */
void lose_trace(void);
void regain_trace(void);

int32_t running_thread(void);
size_t stack_depth(void);
bool is_in_kernel(void);
