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

struct queue_switch {
	struct perf_event_header header;
	uint64_t body[2];
	struct stored_origin origin;
	size_t order;
};

static uint64_t key_of(int32_t cpu, int32_t tid)
{
	return (uint64_t)(uint32_t)cpu << 32 | (uint32_t)tid;
}

struct perf_queue *perf_queues_find(const struct perf_queues *queues, int32_t cpu, int32_t tid)
{
	return hashmap_get(&queues->by_key, key_of(cpu, tid));
}

int perf_queues_get(struct perf_queues *queues, int32_t cpu, int32_t tid, struct perf_queue **queue)
{
	int32_t own_cpu = MAX(cpu, -1), own_tid = cpu < 0 ? MAX(tid, -1) : -1;
	uint64_t key = key_of(own_cpu, own_tid);
	struct perf_queue *found = perf_queues_find(queues, own_cpu, own_tid);

	if (!found) {
		if (cpu >= CPUS_MAX || queues->count >= CPUS_MAX)
			return -EBADMSG;
		if (ARRAY_RESERVE(queues->all, queues->capacity, queues->count + 1) < 0 ||
		    !(found = malloc(sizeof(*found))))
			return -ENOMEM;
		*found = (struct perf_queue){.cpu = own_cpu, .tid = own_tid};
		queues->all[queues->count++] = found;
		if (hashmap_put(&queues->by_key, key, found) < 0)
			return -ENOMEM;
	}
	*queue = found;
	return 0;
}

static int compare_queues(const void *a, const void *b)
{
	const struct perf_queue *x = *(struct perf_queue *const *)a, *y = *(struct perf_queue *const *)b;

	return x->cpu != y->cpu ? COMPARE((uint32_t)x->cpu, (uint32_t)y->cpu)
				: COMPARE((uint32_t)x->tid, (uint32_t)y->tid);
}

void perf_queues_sort(struct perf_queues *queues)
{
	if (queues->count)
		qsort(queues->all, queues->count, sizeof(struct perf_queue *), compare_queues);
}

void perf_queues_done(struct perf_queues *queues)
{
	for (size_t i = 0; i < queues->count; i++) {
		struct perf_queue *queue = queues->all[i];

		buffer_done(&queue->samples);
		buffer_done(&queue->events);
		free(queue->switches);
		perf_ring_done(&queue->ring);
		perf_trace_done(&queue->trace);
		free(queue);
	}
	free(queues->all);
	hashmap_done(&queues->by_key);
	*queues = (struct perf_queues){0};
}

void perf_queues_set_layouts(const struct perf_queues *queues, struct manifest *manifest)
{
	const struct perf_layout plain = {.sample_type = ORIGIN_FIELDS, .sample_id_all = true};

	manifest->layouts[STREAM_EVENTS] = manifest->layouts[STREAM_SWITCHES] = plain;
	manifest->layouts[STREAM_SAMPLES] = plain;
	manifest->layouts[STREAM_SAMPLES].sample_type |=
		PERF_SAMPLE_IP | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN;
	if (queues->user_registers)
		manifest->layouts[STREAM_SAMPLES].sample_type |=
			PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	manifest->layouts[STREAM_SAMPLES].regs_user = queues->user_registers;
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

int perf_queue_add_sample(const struct perf_queues *queues, struct perf_queue *queue,
			  const struct perf_sample *sample)
{
	struct record_writer writer = {.out = &queue->samples};
	const struct stored_origin origin = store_origin(&sample->origin);
	size_t count = MIN(sample->chain_count, (size_t)CHAIN_KEPT);

	record_begin(&writer, PERF_RECORD_SAMPLE, sample->misc);
	record_put_u64(&writer, sample->ip);
	record_put(&writer, &origin, sizeof(origin));
	record_put_u64(&writer, sample->period);
	record_put_u64(&writer, count);
	record_put(&writer, sample->chain, count * sizeof(uint64_t));
	if (queues->user_registers)
		put_user_state(&writer, queues->user_registers, sample);
	record_end(&writer, NULL);
	return writer.result;
}

static size_t body_size(uint32_t type)
{
	return type == PERF_RECORD_LOST ? 16 : type == PERF_RECORD_SWITCH_CPU_WIDE ? 8 : 0;
}

int perf_queue_add_switch(struct perf_queue *queue, const struct perf_event_header *record,
			  const struct perf_origin *origin)
{
	size_t size = body_size(record->type);

	if (record->size < sizeof(*record) + size)
		return -EBADMSG;
	if (ARRAY_RESERVE(queue->switches, queue->switch_capacity, queue->switch_count + 1) < 0)
		return -ENOMEM;

	struct queue_switch *added = &queue->switches[queue->switch_count];

	*added = (struct queue_switch){*record, {0}, store_origin(origin), queue->switch_count++};
	memcpy(added->body, record + 1, size);
	added->header.size = sizeof(*record) + size + sizeof(added->origin);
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
	const struct queue_switch *x = a, *y = b;

	return x->origin.time != y->origin.time ? COMPARE(x->origin.time, y->origin.time)
						: COMPARE(x->order, y->order);
}

/* Sorted, because `perf record --overwrite` writes the newest first. The records take the entries' place. */
static struct buffer take_switches(struct perf_queue *queue)
{
	struct buffer records = {(uint8_t *)queue->switches, 0,
				 queue->switch_capacity * sizeof(*queue->switches)};

	sort_if_needed(queue->switches, queue->switch_count, sizeof(*queue->switches), compare_switches);
	for (size_t i = 0; i < queue->switch_count; i++) {
		const struct queue_switch entry = queue->switches[i];

		memcpy(records.data + records.size, &entry, offsetof(struct queue_switch, origin));
		records.size += entry.header.size;
		memcpy(records.data + records.size - sizeof(entry.origin), &entry.origin,
		       sizeof(entry.origin));
	}
	queue->switches = NULL;
	queue->switch_count = queue->switch_capacity = 0;
	return records;
}

int perf_queue_take_streams(struct perf_queue *queue, struct cpu_info *info,
			    struct blob *streams[static STREAM_KINDS])
{
	CLEANUP(buffer_done) struct buffer switches = take_switches(queue);
	struct buffer *buffers[STREAM_KINDS] = {
		[STREAM_TRACE] = &queue->trace.bytes,
		[STREAM_EVENTS] = &queue->events,
		[STREAM_SAMPLES] = &queue->samples,
		[STREAM_SWITCHES] = &switches,
	};
	struct blob *mapped = streams[STREAM_TRACE] = TAKE_PTR(queue->trace.mapped);
	int r = 0;

	for (enum stream_kind kind = 0; kind < STREAM_KINDS && r >= 0; kind++) {
		size_t size = buffers[kind] ? buffers[kind]->size : 0;

		info->streams[kind].size = size;
		info->streams[kind].present = size;
		if (size && !streams[kind])
			r = blob_from_buffer(buffers[kind], &streams[kind]);
	}
	if (mapped)
		queue->trace.bytes = (struct buffer){0};
	return r;
}
