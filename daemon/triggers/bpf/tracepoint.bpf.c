/* Type=tracepoint. Every program on a tracepoint runs, but any of them can keep a hit from the perf events.
 */
#include "daemon/rings/stop-gate.h"
#include "daemon/triggers/bpf/filter.h"
#include "daemon/triggers/bpf/report.h"

const char licence[] SEC("license") = "GPL";

const volatile __u32 fixed_size;
/* The field that says where the record's last dynamic array lies, and what that counts from; 0 for none. */
const volatile __u32 last_array, last_array_base;

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, char[TRACE_RECORD_MAX]);
} scratch SEC(".maps");

STOP_GATE(gate)

static __noinline int report_record(void *record)
{
	/* Those of system calls are small. Only there can a program be preempted, and lose its CPU's scratch.
	 */
	char small[64];
	__u64 size = fixed_size;
	__u32 place = 0;
	void *copy = size <= sizeof(small) && !last_array ? small : bpf_map_lookup_elem(&scratch, &place);

	if (last_array) {
		bpf_probe_read_kernel(&place, sizeof(place), (char *)record + last_array);
		size = last_array_base + (place & 0xffff) + (place >> 16);
	}
	barrier_var(size);
	if (copy && size <= TRACE_RECORD_MAX) {
		bpf_probe_read_kernel(copy, size, record);
		report(record, copy, size);
	}
	return 0;
}

SEC("tracepoint")
int lookback_event(void *record)
{
	if (filter_passes(record)) {
		stop_through_gate(record);
		report_record(record);
	}
	return 1;
}
