#include "daemon/triggers/bpf/held-programs.h"

#include <bpf/bpf.h>

#include "daemon/sys/clock.h"

void held_program_set(int map, uint32_t uid, const char *comm, uint64_t until)
{
	struct held_program program = {.uid = uid};
	uint64_t monotonic = saturating_add(monotonic_now(), saturating_sub(until, perf_clock_now()));

	memcpy(program.comm, comm, strnlen(comm, sizeof(program.comm)));
	bpf_map_update_elem(map, &program, &monotonic, BPF_ANY);
}
