/* A snapshot that goes only to the client that asked for it. The store and the hook never learn of it. */
#pragma once

#include "common/base/parse.h"

struct peek {
	bool wanted;
	int fd;               /* an empty file in memory, which the request owns */
	struct cpu_mask cpus; /* the others' rings are left out, unless this is empty */
};
