#include "common/elf/filter-event.h"

#include "common/elf/kernel-part.h"

int filter_event_to_journal(const struct perf_event_header *sample, struct buffer *journal)
{
	static const struct perf_layout layout = {.sample_type = MODULE_SAMPLE_TYPE, .sample_id_all = true};
	struct perf_sample parsed;
	struct filter_event event;

	if (perf_parse_sample(&layout, sample, &parsed) < 0 || parsed.raw_size < sizeof(event))
		return 0;
	memcpy(&event, parsed.raw, sizeof(event));
	if (event.tracepoint || (event.type != JOURNAL_MAP && event.type != JOURNAL_UNMAP))
		return 0;

	struct kernel_part part = {
		.kind = MAP_KIND_BPF, .name = FILTER_NAME, .start = event.start, .size = event.size};
	int r = kernel_part_journal(&part, event.type, parsed.origin.time, 0, journal);

	return r < 0 ? r : 1;
}
