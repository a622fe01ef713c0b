/* Exits 0 if this user may sample every task of a CPU, the kernel included; else says why not. */
#include <errno.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.disabled = 1,
	};

	if (syscall(SYS_perf_event_open, &attr, -1, sched_getcpu(), -1, 0) >= 0)
		return 0;
	fprintf(stderr, "user %u cannot record machine-wide here: perf_event_open: %s\n", geteuid(),
		strerror(errno));
	return 1;
}
