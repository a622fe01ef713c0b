/* How a BPF program writes to the sideband ring of the CPU that it runs on: through a map of perf events. */
#pragma once

#include "daemon/sys/bpf-instructions.h"

/* Returns the map's descriptor. */
int bpf_outputs_new(const char *name);
/* Sends a CPU's output to a forward ring of that CPU, in place of any earlier one. */
int bpf_outputs_add_cpu(int outputs, int cpu, int ring_fd, bool wakes);

/* With the program's context in R1, the data's address in R4 and its size in R5. */
#define OUTPUT(outputs) SET_MAP(R2, outputs), SET_WIDE(R3, 0, BPF_F_CURRENT_CPU), HELPER(perf_event_output)
