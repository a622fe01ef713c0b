#include "daemon/rings/stop-gate.h"

enum { CPUS_MAX = 8192 };

/* Of each CPU's latest stop, on CLOCK_MONOTONIC. The bell's records say nothing, so it may overflow. */
__u64 stopped_at[CPUS_MAX];

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} bell SEC(".maps");

STOP_GATE(fatal_gate)

/* The trace has stopped by now. 1 lets everyone's perf events have the hit. */
static __always_inline int report_stop(void)
{
	__u32 cpu = bpf_get_smp_processor_id();

	if (cpu < CPUS_MAX)
		stopped_at[cpu] = bpf_ktime_get_ns();
	bpf_ringbuf_output(&bell, &cpu, sizeof(cpu), 0);
	return 1;
}

SEC("kprobe")
int lookback_stop(void)
{
	return report_stop();
}

SEC("tracepoint")
int lookback_stop_tp(void)
{
	return report_stop();
}

SEC("kprobe")
int lookback_fatal(void *registers)
{
	stop_through_fatal_gate(registers);
	return 1;
}
