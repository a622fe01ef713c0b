/* What the workloads share. */
#pragma once

#include <stdio.h>
#include <unistd.h>

/* A function that stays a call under its own name: never inlined, cloned or merged. */
#if __has_attribute(noipa)
#define TRACED __attribute__((noipa))
#else
#define TRACED __attribute__((noinline))
#endif

/* Tests wait for this line before they trigger. */
static inline void announce_ready(void)
{
	puts("ready");
	fflush(stdout);
}

/* Announces that the work is done, and waits to be killed. */
static inline _Noreturn void stay(void)
{
	announce_ready();
	for (;;)
		pause();
}
