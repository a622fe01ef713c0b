#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#define MSEC 1000000ULL
/* For each program. */
#define REST (100 * MSEC)
/* For all together: 100 a second, after a burst of 100. */
#define INTERVAL (10 * MSEC)
#define BURST (100 * INTERVAL)

enum { PROGRAMS = 256 };

/* CPUs race for these, which costs a ring or a rest now and then. */
struct {
	__u64 key, rang_at;
} programs[PROGRAMS];
__u64 paid_until;

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} bell SEC(".maps");

/* The program and its interpreter are mapped by now, and have not run yet. */
SEC("raw_tp/sched_process_exec")
int lookback_exec(void)
{
	const __u64 mix = 0x9e3779b97f4a7c15;
	__u64 name[2] = {}, now = bpf_ktime_get_ns();

	bpf_get_current_comm(name, sizeof(name));

	__u64 key = ((name[0] * mix ^ name[1]) * mix ^ bpf_get_current_cgroup_id()) * mix;
	__u64 slot = key >> 56;

	if ((programs[slot].key == key && now < programs[slot].rang_at + REST) || paid_until > now + BURST)
		return 1;
	programs[slot].key = key;
	programs[slot].rang_at = now;
	paid_until = (paid_until > now ? paid_until : now) + INTERVAL;
	bpf_ringbuf_output(&bell, &key, sizeof(key), 0);
	return 1;
}
