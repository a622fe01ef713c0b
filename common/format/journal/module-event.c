#include "common/format/journal/module-event.h"

static bool read_field(const struct perf_sample *sample, uint64_t offset, void *value, size_t size)
{
	if (!range_fits(offset, size, sample->raw_size))
		return false;
	memcpy(value, sample->raw + offset, size);
	return true;
}

/* The field of a string says where in the record it is, and how long. */
static bool read_name(const struct perf_sample *sample, uint64_t offset, char name[MODULE_NAME_SIZE])
{
	uint32_t place;

	return read_field(sample, offset, &place, sizeof(place)) &&
	       read_field(sample, place & UINT16_MAX, name, MIN(place >> 16, MODULE_NAME_SIZE - 1U));
}

int module_tracepoints_parse(const struct module_tracepoints *points, const struct perf_event_header *sample,
			     struct journal_module *event)
{
	static const struct perf_layout layout = {.sample_type = MODULE_SAMPLE_TYPE, .sample_id_all = true};
	struct perf_sample parsed;
	uint16_t id;

	if (perf_parse_sample(&layout, sample, &parsed) < 0 || !read_field(&parsed, 0, &id, sizeof(id)))
		return -EBADMSG;
	for (int i = 0; i < MODULE_CHANGES; i++) {
		struct journal_module found = {{JOURNAL_MODULE, sizeof(found), parsed.origin.time},
					       .change = i,
					       .tid = parsed.origin.tid};
		uint64_t offset = points->of[i].field_offset;

		if (id == points->of[i].id &&
		    (i == MODULE_INITIALIZED
			     ? read_field(&parsed, offset, &found.init_function, sizeof(uint64_t))
			     : read_name(&parsed, offset, found.name))) {
			*event = found;
			return 0;
		}
	}
	return -EBADMSG;
}
