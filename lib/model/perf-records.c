#include "lib/model/perf-records.h"

void record_put(struct record_writer *writer, const void *bytes, size_t size)
{
	if (writer->result >= 0 && size)
		writer->result = buffer_append(writer->out, bytes, size);
}

void record_begin(struct record_writer *writer, uint32_t type, uint16_t misc)
{
	const struct perf_event_header header = {.type = type, .misc = misc};

	writer->start = writer->out->size;
	record_put(writer, &header, sizeof(header));
}

void record_put_u32(struct record_writer *writer, uint32_t value)
{
	record_put(writer, &value, sizeof(value));
}

void record_put_u64(struct record_writer *writer, uint64_t value)
{
	record_put(writer, &value, sizeof(value));
}

void record_put_text(struct record_writer *writer, const char *text)
{
	record_put(writer, text, strlen(text) + 1);
}

static void put_task(struct record_writer *writer, struct task_id task)
{
	record_put_u32(writer, (uint32_t)task.pid);
	record_put_u32(writer, (uint32_t)task.tid);
}

void record_end(struct record_writer *writer, const struct record_origin *origin)
{
	record_put(writer, NULL, -(writer->out->size - writer->start) % 8);
	if (origin) {
		put_task(writer, origin->task);
		record_put_u64(writer, origin->time);
		record_put_u64(writer, (uint32_t)origin->cpu);
		record_put_u64(writer, writer->id);
	}

	size_t size = writer->out->size - writer->start;

	if (writer->result >= 0 && size > UINT16_MAX)
		writer->result = -EMSGSIZE;
	if (writer->result >= 0)
		memcpy(writer->out->data + writer->start + offsetof(struct perf_event_header, size),
		       &(uint16_t){size}, sizeof(uint16_t));
}

void record_trace_start(struct record_writer *writer, const struct record_origin *origin)
{
	record_begin(writer, PERF_RECORD_ITRACE_START, 0);
	put_task(writer, origin->task);
	record_end(writer, origin);
}

void record_switch(struct record_writer *writer, int cpu, struct task_id previous,
		   const struct task_switch *change)
{
	record_begin(writer, PERF_RECORD_SWITCH_CPU_WIDE, PERF_RECORD_MISC_SWITCH_OUT);
	put_task(writer, change->task);
	record_end(writer, &(struct record_origin){previous, change->out_time, cpu});

	record_begin(writer, PERF_RECORD_SWITCH_CPU_WIDE, 0);
	put_task(writer, previous);
	record_end(writer, &(struct record_origin){change->task, change->in_time, cpu});
}

void record_sample(struct record_writer *writer, uint64_t id, int cpu, const struct perf_sample *sample)
{
	record_begin(writer, PERF_RECORD_SAMPLE, sample->misc);
	record_put_u64(writer, id);
	record_put_u64(writer, sample->ip);
	record_put_u32(writer, (uint32_t)sample->origin.pid);
	record_put_u32(writer, (uint32_t)sample->origin.tid);
	record_put_u64(writer, sample->origin.time);
	record_put_u64(writer, (uint32_t)cpu);
	record_put_u64(writer, sample->period);
	record_put_u64(writer, sample->chain_count);
	record_put(writer, sample->chain, sample->chain_count * sizeof(*sample->chain));
	record_end(writer, NULL);
}
