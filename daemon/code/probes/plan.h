/*
 * Where the uprobes for one function of a program go. A probe is a breakpoint, which in the middle of an
 * instruction or in data corrupts the program, so each place is shown to be the start of an instruction.
 * Calls are timed by probes on the exits, since a uretprobe's false return address kills whatever unwinds.
 */
#pragma once

#include "common/base/error.h"
#include "daemon/code/probes/roles.h"

enum { PROBE_SITES_MAX = 64, PROBE_FUNCTION_MAX = 1023 };

struct probe_query {
	char function[PROBE_FUNCTION_MAX + 1];
	bool timed; /* otherwise only the entry is wanted */
};

struct probe_plan {
	unsigned machine;     /* ELF's */
	unsigned call_pushes; /* bytes */
	bool is_go;
	unsigned count; /* 0 if the function is refused */
	struct probe_site {
		uint64_t offset; /* in the file */
		unsigned roles;
	} sites[PROBE_SITES_MAX];
	struct error remark; /* why it is refused, or what goes untimed; else empty */
};

/* For the helper's sandbox: the file may be hostile. libelf may write to it. */
void probe_plan_make(void *file, size_t size, const struct probe_query *query, struct probe_plan *plan);
