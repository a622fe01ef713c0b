#include "lib/input/perf/header.h"

enum feature {
	FEATURE_BUILD_ID = 2,
	FEATURE_HOSTNAME,
	FEATURE_OSRELEASE,
	FEATURE_VERSION,
	FEATURE_ARCH,
	FEATURE_NRCPUS,
	FEATURE_CPUID = 9,
	FEATURE_CLOCK_DATA = 29,
};

enum { TEXT_MAX = 256, MISC_BUILD_ID_SIZE = 1 << 15 };

/* One opening of an event. */
struct event_id {
	size_t event;
	int32_t cpu;
};

static int add_id(struct perf_header *header, uint64_t id)
{
	if (hashmap_get(&header->ids, id))
		return 0;
	if (header->ids.count >= PERF_IDS_MAX)
		return -EFBIG;

	struct event_id *entry = malloc(sizeof(*entry));

	if (!entry || hashmap_put(&header->ids, id, entry) < 0) {
		free(entry);
		return -ENOMEM;
	}
	*entry = (struct event_id){header->event_count - 1, -1};
	return 0;
}

static bool is_same_layout(const struct perf_layout *a, const struct perf_layout *b)
{
	return a->sample_type == b->sample_type && a->read_format == b->read_format &&
	       a->branch_sample_type == b->branch_sample_type && a->regs_user == b->regs_user &&
	       a->regs_intr == b->regs_intr && a->sample_id_all == b->sample_id_all;
}

int perf_header_add_event(struct perf_header *header, const void *attr, size_t attr_size, const void *ids,
			  size_t id_count)
{
	struct perf_event event = {0};
	int r = 0;

	if (attr_size < PERF_ATTR_SIZE_VER0)
		return -EBADMSG;
	if (header->event_count >= PERF_EVENTS_MAX)
		return -EFBIG;
	if (ARRAY_RESERVE(header->events, header->event_capacity, header->event_count + 1) < 0)
		return -ENOMEM;
	memcpy(&event.attr, attr, MIN(attr_size, sizeof(event.attr)));
	event.layout = perf_layout_of(&event.attr);
	header->events[header->event_count++] = event;
	header->layouts_differ |= !is_same_layout(&event.layout, &header->events[0].layout);
	header->follows_tasks |= header->event_count == 1 && event.attr.enable_on_exec;

	for (size_t i = 0; i < id_count && r >= 0; i++) {
		uint64_t id;

		memcpy(&id, (const uint8_t *)ids + i * sizeof(id), sizeof(id));
		r = add_id(header, id);
	}
	return r;
}

int perf_header_add_id_index(struct perf_header *header, const uint8_t *body, size_t size)
{
	struct {
		uint64_t id, ring;
		int64_t cpu, tid;
	} entry;
	uint64_t count;

	if (size < sizeof(count))
		return -EBADMSG;
	memcpy(&count, body, sizeof(count));
	if (count > (size - sizeof(count)) / sizeof(entry))
		return -EBADMSG;
	for (size_t i = 0; i < count; i++) {
		memcpy(&entry, body + sizeof(count) + i * sizeof(entry), sizeof(entry));

		struct event_id *id = hashmap_get(&header->ids, entry.id);

		if (id)
			id->cpu = (int32_t)entry.cpu;
		header->follows_tasks |= id && id->event == 0 && (int32_t)entry.tid > 0;
	}
	return 0;
}

int perf_header_add_build_ids(struct perf_header *header, const uint8_t *records, size_t size)
{
	struct {
		struct perf_event_header header;
		int32_t pid;
		uint8_t id[PERF_BUILD_ID_SIZE], id_size, reserved[3];
	} entry;

	for (size_t at = 0; at < size; at += entry.header.size) {
		if (size - at < sizeof(entry))
			return -EBADMSG;
		memcpy(&entry, records + at, sizeof(entry));
		if (entry.header.size < sizeof(entry) || entry.header.size > size - at)
			return -EBADMSG;
		if ((entry.header.misc & PERF_RECORD_MISC_CPUMODE_MASK) >= PERF_RECORD_MISC_GUEST_KERNEL)
			continue;
		if (ARRAY_RESERVE(header->binaries, header->binary_capacity, header->binary_count + 1) < 0)
			return -ENOMEM;

		struct perf_binary *binary = &header->binaries[header->binary_count];

		binary->build_id = perf_build_id_of(
			entry.id, entry.header.misc & MISC_BUILD_ID_SIZE ? entry.id_size : sizeof(entry.id));
		binary->path = strndup((const char *)records + at + sizeof(entry),
				       entry.header.size - sizeof(entry));
		if (!binary->path)
			return -ENOMEM;
		header->binary_count++;
	}
	return 0;
}

static int set_text(char **text, const uint8_t *data, size_t size)
{
	uint32_t length;

	/* perf leaves a feature empty where the machine does not tell. */
	if (!size)
		return 0;
	if (size < sizeof(length))
		return -EBADMSG;
	memcpy(&length, data, sizeof(length));
	if (length > size - sizeof(length))
		return -EBADMSG;
	free(*text);
	*text = strndup((const char *)data + sizeof(length), MIN(length, (uint32_t)TEXT_MAX));
	return *text ? 0 : -ENOMEM;
}

static int set_clocks(struct perf_header *header, const uint8_t *data, size_t size)
{
	struct {
		uint32_t version, clock;
		uint64_t wall_time, clock_time;
	} clocks;

	if (size < sizeof(clocks))
		return -EBADMSG;
	memcpy(&clocks, data, sizeof(clocks));
	if (clocks.version == 1) {
		header->wall_time = clocks.wall_time;
		header->clock_time = clocks.clock_time;
	}
	return 0;
}

bool perf_feature_is_used(uint64_t feature)
{
	return (feature >= FEATURE_BUILD_ID && feature <= FEATURE_NRCPUS) || feature == FEATURE_CPUID ||
	       feature == FEATURE_CLOCK_DATA;
}

int perf_header_add_feature(struct perf_header *header, uint64_t feature, const uint8_t *data, size_t size)
{
	switch (feature) {
	case FEATURE_BUILD_ID:
		return perf_header_add_build_ids(header, data, size);
	case FEATURE_HOSTNAME:
		return set_text(&header->host, data, size);
	case FEATURE_OSRELEASE:
		return set_text(&header->release, data, size);
	case FEATURE_VERSION:
		return set_text(&header->version, data, size);
	case FEATURE_ARCH:
		return set_text(&header->architecture, data, size);
	case FEATURE_CPUID:
		return set_text(&header->cpuid, data, size);
	case FEATURE_NRCPUS:
		if (size < sizeof(header->cpu_count))
			return -EBADMSG;
		memcpy(&header->cpu_count, data, sizeof(header->cpu_count));
		return 0;
	case FEATURE_CLOCK_DATA:
		return set_clocks(header, data, size);
	default:
		return 0;
	}
}

/* perf sees to it that every event has its id in the same place, so the first one's layout finds it. */
static uint64_t id_of(const struct perf_layout *layout, const struct perf_event_header *record)
{
	struct perf_layout id_only = {.sample_type = PERF_SAMPLE_IDENTIFIER,
				      .sample_id_all = layout->sample_id_all};
	struct perf_origin origin;

	if (layout->sample_type & PERF_SAMPLE_IDENTIFIER)
		layout = &id_only;
	return perf_parse_origin(layout, record, &origin) < 0 ? 0 : origin.id;
}

const struct perf_event *perf_header_find_event(const struct perf_header *header,
						const struct perf_event_header *record, int32_t *cpu)
{
	if (!header->event_count)
		return NULL;

	uint64_t id = id_of(&header->events[0].layout, record);
	const struct event_id *entry = id ? hashmap_get(&header->ids, id) : NULL;

	/* The records that perf makes up itself have the id 0, and the first event's layout. */
	if (!entry && id && header->layouts_differ)
		return NULL;
	*cpu = entry ? entry->cpu : -1;
	return &header->events[entry ? entry->event : 0];
}

void perf_header_done(struct perf_header *header)
{
	for (size_t i = 0; i < header->binary_count; i++)
		free(header->binaries[i].path);
	free(header->binaries);
	free(header->events);
	hashmap_done_free(&header->ids);
	free(header->host);
	free(header->release);
	free(header->version);
	free(header->architecture);
	free(header->cpuid);
	*header = (struct perf_header){0};
}
