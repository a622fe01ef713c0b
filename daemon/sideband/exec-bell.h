/*
 * The sideband rings are drained in batches, and a program may be gone, with its file, before the next. So a
 * real-time thread drains them as soon as one starts whose name has not run lately in its cgroup. A storm of
 * the same few programs costs no more for it.
 */
#pragma once

#include "daemon/sideband/rings.h"

struct exec_bell;

/* It takes BPF and Linux 5.8. It must be freed before the rings. */
int exec_bell_new(struct sideband_rings *rings, struct exec_bell **result);
void exec_bell_free(struct exec_bell *bell);
DEFINE_CLEANUP(struct exec_bell *, exec_bell_free)
