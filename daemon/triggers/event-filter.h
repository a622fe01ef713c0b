/* Compiles a filter in the kernel's syntax for bpf/filter.h. */
#pragma once

#include "daemon/triggers/bpf/filter-table.h"
#include "daemon/triggers/trace-event.h"

/*
 * For a filter that the kernel has accepted. Both tables start as zeros, and an empty filter passes all.
 * Fails, and says why, if only the kernel can evaluate it. Fields from record_size on are out of sight.
 */
int event_filter_compile(const char *text, struct tep_event *format, size_t record_size,
			 struct filter_tests *tests, struct filter_pattern patterns[static FILTER_TESTS_MAX],
			 struct error *error);
bool event_filter_reads_record(const struct filter_tests *tests);
