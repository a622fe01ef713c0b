/* In a PID namespace, the kernel gives every task outside it the id 0, which is also the idle task's. */
#pragma once

#include <sys/stat.h>

#include "common/base/util.h"

#define PID_NAMESPACE_EFFECT                                                                                 \
	"the recorder is in a PID namespace, so tasks outside it have no names, user stacks or waits"
#define PID_NAMESPACE_REMEDY                                                                                 \
	"run lookbackd in the host's PID namespace (docker or podman --pid=host; in Kubernetes, hostPID: "   \
	"true)"

/* Whether this process is in any but the first. */
static inline bool in_pid_namespace(void)
{
	const ino_t first = 0xeffffffc; /* the kernel's PROC_PID_INIT_INO */
	struct stat own;

	return stat("/proc/self/ns/pid", &own) == 0 && own.st_ino != first;
}
