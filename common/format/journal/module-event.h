/* What the kernel's tracepoints tell of modules, as they lie in a sideband ring. */
#pragma once

#include "common/format/journal/journal.h"
#include "common/format/perf-record.h"

/* With its RAW, which only samples have, this is the layout of every ring. */
#define MODULE_SAMPLE_TYPE                                                                                   \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_RAW)
/* After a module's name, it names the mapping of its init text. */
#define MODULE_INIT_SUFFIX ".init.text"

struct module_tracepoints {
	struct {
		uint64_t id, field_offset;
	} of[MODULE_CHANGES];
};

int module_tracepoints_parse(const struct module_tracepoints *points, const struct perf_event_header *sample,
			     struct journal_module *event);
