/* Notices rings that are open but record nothing. It looks only at memory, and never disturbs a CPU. */
#pragma once

#include "daemon/snapshot/capture.h"

/* For the event loop. index counts the recorded CPUs. It learns by being asked again and again. */
bool health_is_stalled(const struct capture *capture, size_t index);
/* How many times the driver has said that KVM had the trace off, as of the last snapshot. */
uint64_t health_interruptions(const struct capture *capture, size_t index);

/* For one snapshot at a time, once its copies are settled: notes what the driver has said since. */
int health_describe_cpu(const struct capture *capture, size_t index,
			const struct ring_copy copies[STREAM_KINDS], struct cpu_info *cpu,
			struct manifest *manifest);

#define KVM_WARNING                                                                                          \
	"KVM has stopped the trace of CPU %d, which cannot trace while it may run virtual machines"
