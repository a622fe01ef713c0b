/* Type=function, at the entry of a kernel function or of a program's. */
#include "daemon/rings/stop-gate.h"
#include "daemon/triggers/bpf/report.h"

const char licence[] SEC("license") = "GPL";

STOP_GATE(gate)

SEC("kprobe")
int lookback_call(void *registers)
{
	const __u32 nothing = 0;

	stop_through_gate(registers);
	report(registers, &nothing, sizeof(nothing));
	return 1;
}
