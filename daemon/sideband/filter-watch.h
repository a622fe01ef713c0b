/*
 * The kernel compiles seccomp and socket filters, and frees them, without a record. Two kprobes write one to
 * the sideband ring of the CPU where it happens: a struct filter_event.
 */
#pragma once

#include "daemon/sideband/kernel-layout.h"

struct filter_watch {
	int outputs; /* see bpf-outputs.h */
	int compile_probe, free_probe;
};

#define FILTER_WATCH_INIT                                                                                    \
	{                                                                                                    \
		-1, -1, -1                                                                                   \
	}

int filter_watch_open(struct filter_watch *watch);
/* Once `outputs` has all CPUs. */
int filter_watch_start(struct filter_watch *watch, const struct kernel_layout *layout);
void filter_watch_close(struct filter_watch *watch);
