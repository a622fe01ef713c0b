/* `lookback dump --samples` */
#include "lib/analysis/listing/samples.h"

#include <inttypes.h>

#include "client/commands/dump/dump.h"
#include "client/commands/dump/lines.h"
#include "client/commands/json.h"
#include "common/base/text.h"

static int print_text(void *context, int cpu, const struct perf_sample *sample, const struct task_name *task)
{
	const struct line_writer *writer = context;
	struct frame frames[FRAMES_MAX];
	size_t count = symbolize_sample_inlined(writer->symbolizer, sample, frames);
	char *at = put_stamp(output_start_line(), writer->reading, cpu, sample->origin.time);

	output_end_line(put_text(put_text(put_text(at, " "), task->text), recorder_mark(task)));
	for (size_t i = 0; i < count; i++) {
		if (frames[i].is_mark) {
			output_end_line(
				put_text(put_text(output_start_line(), "\t"), frames[i].place.label->text));
			continue;
		}
		at = put_hex(put_text(output_start_line(), "\t"), frames[i].address);
		at = put_text(at, " ");
		output_end_line(frames[i].is_inlined ? put_text(at, frames[i].place.label->text)
						     : put_place(at, &frames[i].place));
	}
	return output_failed() ? -EPIPE : 0;
}

static int append_text(struct buffer *out, const char *text)
{
	return buffer_append(out, text, strlen(text));
}

static int append_frame(struct line_writer *writer, const struct perf_sample *sample,
			const struct frame *frames, size_t count, size_t index)
{
	const struct place *place = &frames[index].place;
	const struct text_key key = {{frames[index].address, (uintptr_t)place->mapping,
				      (uintptr_t)place->label,
				      place->offset << 2 | frames[index].is_return << 1 |
					      caller_is_missing(frames, count, index)}};
	const struct kept_text *kept = text_cache_find(&writer->cache, &key, 0);

	if (!kept) {
		json_auto_t *json = frame_json(writer->symbolizer, sample, frames, count, index);
		CLEANUP(freep) char *text = text_json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY);

		if (text)
			kept = text_cache_add(&writer->cache, &key, (struct time_span){0, TIME_NEVER}, text,
					      strlen(text), 0);
	}
	return kept ? buffer_append(writer->out, kept->text, kept->length) : -ENOMEM;
}

static int print_json(void *context, int cpu, const struct perf_sample *sample, const struct task_name *task)
{
	const struct listing_run run = {.cpu = cpu, .task = *task};
	struct line_writer *writer = context;
	struct frame frames[FRAMES_MAX];
	size_t count = symbolize_sample(writer->symbolizer, sample, frames);
	int r = lines_begin_run(writer, &run, sample->origin.time);
	char end[64];

	r = r ?: buffer_append(writer->out, writer->head, writer->head_length);
	r = r ?: buffer_append(writer->out, writer->task, writer->task_length);
	r = r ?: append_text(writer->out, ",\"stack\":[");
	for (size_t i = 0; i < count && r >= 0; i++)
		if (!frames[i].is_mark)
			r = append_text(writer->out, i ? "," : "")
				    ?: append_frame(writer, sample, frames, count, i);
	snprintf(end, sizeof(end), "],\"cut\":%s,\"period\":%" PRIu64 "}\n",
		 frames[count - 1].is_mark ? "true" : "false", MIN(sample->period, (uint64_t)INT64_MAX));
	return r ?: append_text(writer->out, end) ?: lines_print(writer, false);
}

int dump_samples(struct reading *reading)
{
	CLEANUP(buffer_done) struct buffer text = {0};
	CLEANUP(line_writer_done)
	struct line_writer writer = {reading, reading->reader->symbolizer, "sample", .out = &text};
	int r = list_samples(reading->reader, &reading->query, reading->cli->by_time,
			     &(struct sample_visitor){&writer, reading->cli->json ? print_json : print_text},
			     &reading->error);

	return r ?: lines_print(&writer, true);
}
