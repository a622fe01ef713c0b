/* What the recorder's probes tell of compiled classic BPF (seccomp and socket filters) in a sideband ring. */
#pragma once

#include "common/format/journal/module-event.h"

#define FILTER_NAME "bpf_filter"

/* The RAW of a sample of MODULE_SAMPLE_TYPE. */
struct filter_event {
	uint32_t tracepoint; /* 0, which is the id of none */
	uint32_t type;       /* JOURNAL_MAP or JOURNAL_UNMAP */
	uint64_t start, size;
};

/* Appends the record. Returns 1, 0 for another kind of sample, or -ENOMEM. */
int filter_event_to_journal(const struct perf_event_header *sample, struct buffer *journal);
