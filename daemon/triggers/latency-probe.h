/* BPF programs that time each call of a function in the kernel, so that only a slow one wakes the daemon. */
#pragma once

#include "daemon/code/probes/plan.h"

/* What comes out of the ring. Times are CLOCK_MONOTONIC's. */
struct slow_call {
	uint64_t start, end;
	uint32_t tid, pid, cpu;
	uint32_t goes_on; /* it was last seen at the end, and had not returned */
};

/* What tells the calls that are under way apart. */
enum call_key {
	CALL_KEY_THREAD, /* in the kernel */
	CALL_KEY_STACK,  /* the process, and its stack pointer, which at an exit is as it was at the entry */
	CALL_KEY_GOROUTINE, /* the process, the goroutine, and the depth of its stack */
};

struct latency_probe {
	enum call_key key;
	unsigned call_pushes;
	uint64_t threshold;
	int calls, ring;               /* maps */
	int programs[PROBE_ROLES_END]; /* by a site's roles */
};

void latency_probe_init(struct latency_probe *probe);
/* threshold is in ns. latency_probe_done() is needed after a failure too. */
int latency_probe_load(struct latency_probe *probe, enum call_key key, unsigned call_pushes,
		       uint64_t threshold, struct error *error);
/* Returns the descriptor of the program for a site, which stays the probe's. */
int latency_probe_program(struct latency_probe *probe, unsigned roles, struct error *error);
void latency_probe_done(struct latency_probe *probe);
