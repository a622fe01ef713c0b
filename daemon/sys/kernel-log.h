/* The kernel's log, as /dev/kmsg gives it. */
#pragma once

#include "common/base/error.h"

enum { KERNEL_LOG_RECORD_MAX = 8192 };

struct kernel_message {
	uint64_t sequence;
	uint64_t time;    /* ns, on the kernel's scheduler clock */
	bool is_kernels;  /* else a program wrote it to /dev/kmsg */
	const char *text; /* in record */
	char record[KERNEL_LOG_RECORD_MAX];
};

/* Returns a descriptor that does not block, at the oldest message. */
int kernel_log_open(struct error *error);
/* Returns 1, or 0 if there is no message for now. Those that were overwritten are passed over. */
int kernel_log_next(int fd, struct kernel_message *message);
/* Finds the kernel's first line since then, on the perf clock, that matches. It waits a little for one. */
bool kernel_log_find(const char *pattern, uint64_t since, uint64_t *sequence);
/*
 * Returns the lines from this message on, to be freed; NULL if they are gone. It waits a little for the rest
 * of a report that is still being printed. Lines that programs wrote say so.
 */
char *kernel_log_report(uint64_t sequence);
