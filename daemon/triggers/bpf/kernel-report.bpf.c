/* Stops the trace where the kernel begins a report that one of the built-in triggers will find in its log. */
#include "daemon/rings/stop-gate.h"
#include "daemon/triggers/bpf/printk.h"

/* The kernel lets no other program read its memory. */
const char licence[] SEC("license") = "GPL";

const volatile bool of_warnings; /* or else of bugs */

STOP_GATE(gate)

SEC("kprobe")
int lookback_report(struct pt_regs *registers)
{
	struct printk_format format;

	if (!printk_format_read(&format, registers))
		return 1;
	if (of_warnings
		    ? FORMAT_STARTS(&format, "------------[ cut here") || FORMAT_STARTS(&format, "WARNING: ")
		    : FORMAT_STARTS(&format, "BUG: ") || FORMAT_STARTS(&format, "kernel BUG at "))
		stop_through_gate(registers);
	return 1;
}
