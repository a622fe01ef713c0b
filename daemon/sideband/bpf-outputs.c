#include "daemon/sideband/bpf-outputs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "daemon/sideband/module-watch.h"

int bpf_outputs_new(const char *name)
{
	return bpf_map_create(BPF_MAP_TYPE_PERF_EVENT_ARRAY, name, sizeof(int), sizeof(int),
			      (uint32_t)libbpf_num_possible_cpus(), NULL);
}

int bpf_outputs_add_cpu(int outputs, int cpu, int ring_fd, bool wakes)
{
	/* The map keeps the event open. */
	CLEANUP(closep) int fd = -1;
	int r = sideband_event_open(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_BPF_OUTPUT, cpu, ring_fd, wakes, &fd);

	return r < 0 ? r : bpf_map_update_elem(outputs, &cpu, &fd, BPF_ANY);
}
