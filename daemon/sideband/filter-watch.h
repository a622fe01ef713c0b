/*
 * The kernel compiles seccomp and socket filters, and frees them, without a record. Two kprobes write one to
 * the state ring of the CPU where it happens: a struct filter_event.
 */
#pragma once

#include "daemon/sideband/kernel-layout.h"

struct filter_watch {
	int outputs; /* a BPF map with an event for each CPU */
	int compile_probe, free_probe;
};

#define FILTER_WATCH_INIT                                                                                    \
	{                                                                                                    \
		-1, -1, -1                                                                                   \
	}

int filter_watch_open(struct filter_watch *watch);
/* Sends a CPU's events to a forward ring of that CPU, in place of any earlier one. */
int filter_watch_add_cpu(const struct filter_watch *watch, int cpu, int ring_fd);
int filter_watch_start(struct filter_watch *watch, const struct kernel_layout *layout);
void filter_watch_close(struct filter_watch *watch);
