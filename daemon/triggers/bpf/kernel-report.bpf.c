/* Stops the trace where the kernel begins a report that one of the built-in triggers will find in its log. */
#include "daemon/triggers/bpf/kernel-report.h"
#include "daemon/rings/stop-gate.h"
#include "daemon/triggers/bpf/printk.h"

/* The kernel lets no other program read its memory. */
const char licence[] SEC("license") = "GPL";

const volatile bool of_warnings; /* or else of bugs */

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} reports SEC(".maps");

STOP_GATE(gate)

static __always_inline void tell(void)
{
	__u64 task = bpf_get_current_pid_tgid();
	struct kernel_report report = {.time = bpf_ktime_get_ns(),
				       .tid = (__u32)task,
				       .pid = task >> 32,
				       .cpu = bpf_get_smp_processor_id()};

	bpf_ringbuf_output(&reports, &report, sizeof(report), 0);
}

/* Another probe stops the trace there, whatever the trigger's limit is. */
SEC("kprobe")
int lookback_oops(void)
{
	tell();
	return 1;
}

SEC("kprobe")
int lookback_report(struct pt_regs *registers)
{
	struct printk_format format;

	if (!printk_format_read(&format, registers))
		return 1;
	if (of_warnings
		    ? FORMAT_STARTS(&format, "------------[ cut here") || FORMAT_STARTS(&format, "WARNING: ")
		    : FORMAT_STARTS(&format, "BUG: ") || FORMAT_STARTS(&format, "kernel BUG at ")) {
		stop_through_gate(registers);
		tell();
	}
	return 1;
}
