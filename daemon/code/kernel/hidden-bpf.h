/* Finds in the kernel's memory the BPF code that kallsyms does not list, and adds it to a scan's parts. */
#pragma once

#include "daemon/code/kernel/copy.h"

/* Under bpf_jit_harden, or without bpf_jit_kallsyms: all programs, trampolines and dispatchers. */
int hidden_bpf_add_programs(const struct kernel_copier *copier, struct kernel_scan *scan);
/* Seccomp and socket filters. They are what the compiler's packs hold besides the scan's parts. */
int hidden_bpf_add_filters(const struct kernel_copier *copier, struct kernel_scan *scan);
