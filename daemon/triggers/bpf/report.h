/* How a program tells its watcher of an event. See event_rings_open_reports(). */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__type(key, __u32);
	__type(value, __u32);
} reports SEC(".maps");

/* The kernel adds the time, the task and its stack, so stop the trace first. It takes the GPL. */
static __always_inline void report(void *context, const void *payload, __u64 size)
{
	bpf_perf_event_output(context, &reports, BPF_F_CURRENT_CPU, (void *)payload, size);
}
