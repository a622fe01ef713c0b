/* Works out from a snapshot's streams which code it needs. */
#pragma once

#include "common/base/hashmap.h"
#include "common/format/journal/history.h"
#include "common/format/manifest.h"

struct code_use {
	int32_t pid;
	uint64_t address;      /* sampled in user mode; 0 for all that the process had mapped */
	struct time_span span; /* when */
};

/* Starts as zeros but for the window, which ends with the last freeze and grows back to the oldest data. */
struct code_uses {
	struct time_span window;
	struct code_use *items;
	size_t count, capacity;
	struct hashmap seen; /* process and page to 1 + the index of a use */
};

/* Oldest first, and borrowed. */
struct cpu_streams {
	struct stream_bytes {
		const uint8_t *data;
		size_t size;
	} of[STREAM_KINDS];
	uint64_t trace_start; /* no decodable part of the trace is older; 0 if that is not known */
};

/* For the manifest's CPU with this index. */
int code_uses_add_cpu(struct code_uses *uses, const struct manifest *manifest, size_t index,
		      const struct cpu_streams *streams);
/* For the stack on which an automatic trigger fired. */
int code_uses_add_cause(struct code_uses *uses, const struct manifest *manifest);
void code_uses_done(struct code_uses *uses);

typedef int code_use_visitor(void *context, const struct code_use *use, const struct mapping *mapping);

/*
 * Calls visit for each mapping that a use stands for, with a span that starts when the process had it. If it
 * stands for all of a process's, only for those that are `wanted`.
 */
int code_use_mappings(const struct history *history, const struct code_use *use, mapping_filter *wanted,
		      code_use_visitor *visit, void *context);
