#include "lib/input/perf/queues.h"

#include "common/base/parse.h"
#include "lib/model/perf-records.h"

#define ORIGIN_FIELDS (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU)

enum { CHAIN_KEPT = 8000 };

struct stored_origin {
	int32_t pid, tid;
	uint64_t time;
	int32_t cpu, reserved;
};

struct lane_switch {
	struct perf_event_header header;
	uint64_t body[2];
	struct stored_origin origin;
	size_t order;
};

int perf_lanes_get(struct perf_lanes *lanes, int32_t cpu, int32_t tid, struct perf_lane **lane)
{
	struct perf_lane wanted = {.cpu = MAX(cpu, -1), .tid = cpu < 0 ? MAX(tid, -1) : -1};
	uint64_t key = (uint64_t)(uint32_t)wanted.cpu << 32 | (uint32_t)wanted.tid;
	struct perf_lane *found = hashmap_get(&lanes->by_key, key);

	if (!found) {
		if (cpu >= CPUS_MAX || lanes->count >= CPUS_MAX)
			return -EBADMSG;
		if (ARRAY_RESERVE(lanes->all, lanes->capacity, lanes->count + 1) < 0 ||
		    !(found = malloc(sizeof(*found))))
			return -ENOMEM;
		*found = wanted;
		lanes->all[lanes->count++] = found;
		if (hashmap_put(&lanes->by_key, key, found) < 0)
			return -ENOMEM;
	}
	*lane = found;
	return 0;
}

static int compare_lanes(const void *a, const void *b)
{
	const struct perf_lane *x = *(struct perf_lane *const *)a, *y = *(struct perf_lane *const *)b;

	return x->cpu != y->cpu ? COMPARE((uint32_t)x->cpu, (uint32_t)y->cpu)
				: COMPARE((uint32_t)x->tid, (uint32_t)y->tid);
}

void perf_lanes_sort(struct perf_lanes *lanes)
{
	if (lanes->count)
		qsort(lanes->all, lanes->count, sizeof(struct perf_lane *), compare_lanes);
}

void perf_lanes_done(struct perf_lanes *lanes)
{
	for (size_t i = 0; i < lanes->count; i++) {
		struct perf_lane *lane = lanes->all[i];

		buffer_done(&lane->samples);
		buffer_done(&lane->events);
		free(lane->switches);
		perf_ring_done(&lane->ring);
		perf_trace_done(&lane->trace);
		free(lane);
	}
	free(lanes->all);
	hashmap_done(&lanes->by_key);
	*lanes = (struct perf_lanes){0};
}

void perf_lanes_set_layouts(const struct perf_lanes *lanes, struct manifest *manifest)
{
	const struct perf_layout plain = {.sample_type = ORIGIN_FIELDS, .sample_id_all = true};

	manifest->layouts[STREAM_EVENTS] = manifest->layouts[STREAM_SWITCHES] = plain;
	manifest->layouts[STREAM_SAMPLES] = plain;
	manifest->layouts[STREAM_SAMPLES].sample_type |=
		PERF_SAMPLE_IP | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN;
	if (lanes->user_registers)
		manifest->layouts[STREAM_SAMPLES].sample_type |=
			PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	manifest->layouts[STREAM_SAMPLES].regs_user = lanes->user_registers;
}

static struct stored_origin store_origin(const struct perf_origin *origin)
{
	return (struct stored_origin){origin->pid, origin->tid, origin->time, origin->cpu, 0};
}

/* As much of the stack as the record has room for. */
static void put_user_state(struct record_writer *writer, uint64_t registers, const struct perf_sample *sample)
{
	bool has_registers = sample->regs && sample->regs_mask == registers;

	record_put_u64(writer, has_registers ? sample->regs_abi : PERF_SAMPLE_REGS_ABI_NONE);
	if (has_registers)
		record_put(writer, sample->regs, sizeof(uint64_t) * __builtin_popcountll(registers));

	size_t room = saturating_sub(UINT16_MAX, writer->out->size - writer->start + 2 * sizeof(uint64_t));
	size_t size = has_registers ? MIN(sample->stack_size, room) & ~7UL : 0;

	record_put_u64(writer, size);
	if (!size)
		return;
	record_put(writer, sample->stack, size);
	record_put_u64(writer, size);
}

int perf_lane_add_sample(const struct perf_lanes *lanes, struct perf_lane *lane,
			 const struct perf_sample *sample)
{
	struct record_writer writer = {.out = &lane->samples};
	const struct stored_origin origin = store_origin(&sample->origin);
	size_t count = MIN(sample->chain_count, (size_t)CHAIN_KEPT);

	record_begin(&writer, PERF_RECORD_SAMPLE, sample->misc);
	record_put_u64(&writer, sample->ip);
	record_put(&writer, &origin, sizeof(origin));
	record_put_u64(&writer, sample->period);
	record_put_u64(&writer, count);
	record_put(&writer, sample->chain, count * sizeof(uint64_t));
	if (lanes->user_registers)
		put_user_state(&writer, lanes->user_registers, sample);
	record_end(&writer, NULL);
	return writer.result;
}

static size_t body_size(uint32_t type)
{
	return type == PERF_RECORD_LOST ? 16 : type == PERF_RECORD_SWITCH_CPU_WIDE ? 8 : 0;
}

int perf_lane_add_switch(struct perf_lane *lane, const struct perf_event_header *record,
			 const struct perf_origin *origin)
{
	struct lane_switch added = {*record, {0}, store_origin(origin), lane->switch_count};
	size_t size = body_size(record->type);

	if (record->size < sizeof(*record) + size)
		return -EBADMSG;
	if (ARRAY_RESERVE(lane->switches, lane->switch_capacity, lane->switch_count + 1) < 0)
		return -ENOMEM;
	memcpy(added.body, record + 1, size);
	added.header.size = sizeof(*record) + size + sizeof(added.origin);
	lane->switches[lane->switch_count++] = added;
	return 0;
}

int perf_events_add_sighting(struct buffer *events, const struct perf_origin *origin)
{
	const struct {
		struct perf_event_header header;
		int32_t pid, tid;
		struct stored_origin origin;
	} start = {
		{PERF_RECORD_ITRACE_START, 0, sizeof(start)}, origin->pid, origin->tid, store_origin(origin)};

	return buffer_append(events, &start, sizeof(start));
}

int perf_events_add_aux(struct buffer *events, const struct perf_origin *origin, uint64_t offset,
			uint64_t size, uint64_t flags)
{
	const struct {
		struct perf_aux_record aux;
		struct stored_origin origin;
	} record = {{{PERF_RECORD_AUX, 0, sizeof(record)}, offset, size, flags}, store_origin(origin)};

	return buffer_append(events, &record, sizeof(record));
}

static int compare_switches(const void *a, const void *b)
{
	const struct lane_switch *x = a, *y = b;

	return x->origin.time != y->origin.time ? COMPARE(x->origin.time, y->origin.time)
						: COMPARE(x->order, y->order);
}

/* Sorted, because `perf record --overwrite` writes the newest first. The records take the entries' place. */
static struct buffer take_switches(struct perf_lane *lane)
{
	struct buffer records = {(uint8_t *)lane->switches, 0,
				 lane->switch_capacity * sizeof(*lane->switches)};

	sort_if_needed(lane->switches, lane->switch_count, sizeof(*lane->switches), compare_switches);
	for (size_t i = 0; i < lane->switch_count; i++) {
		const struct lane_switch entry = lane->switches[i];

		memcpy(records.data + records.size, &entry, offsetof(struct lane_switch, origin));
		records.size += entry.header.size;
		memcpy(records.data + records.size - sizeof(entry.origin), &entry.origin,
		       sizeof(entry.origin));
	}
	lane->switches = NULL;
	lane->switch_count = lane->switch_capacity = 0;
	return records;
}

int perf_lane_take_streams(struct perf_lane *lane, struct cpu_info *info,
			   struct blob *streams[static STREAM_KINDS])
{
	CLEANUP(buffer_done) struct buffer switches = take_switches(lane);
	struct buffer *buffers[STREAM_KINDS] = {
		[STREAM_TRACE] = &lane->trace.bytes,
		[STREAM_EVENTS] = &lane->events,
		[STREAM_SAMPLES] = &lane->samples,
		[STREAM_SWITCHES] = &switches,
	};
	struct blob *mapped = streams[STREAM_TRACE] = TAKE_PTR(lane->trace.mapped);
	int r = 0;

	for (enum stream_kind kind = 0; kind < STREAM_KINDS && r >= 0; kind++) {
		size_t size = buffers[kind] ? buffers[kind]->size : 0;

		info->streams[kind].size = size;
		info->streams[kind].present = size;
		if (size && !streams[kind])
			r = blob_from_buffer(buffers[kind], &streams[kind]);
	}
	if (mapped)
		lane->trace.bytes = (struct buffer){0};
	return r;
}
