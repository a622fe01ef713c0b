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
	size_t count = symbolize_sample(writer->symbolizer, sample, frames);
	char *at = put_stamp(output_start_line(), writer->reading, cpu, sample->origin.time);

	output_end_line(put_text(put_text(at, " "), task->text));
	for (size_t i = 0; i < count; i++) {
		if (frames[i].is_cut) {
			output_end_line(put_text(output_start_line(), "\t[cut]"));
			break;
		}
		at = put_hex(put_text(output_start_line(), "\t"), frames[i].address);
		output_end_line(put_place(put_text(at, " "), &frames[i].place));
	}
	return output_failed() ? -EPIPE : 0;
}

static int append_text(struct buffer *out, const char *text)
{
	return buffer_append(out, text, strlen(text));
}

static int append_frame(struct line_writer *writer, const struct frame *frame)
{
	const struct place *place = &frame->place;
	const struct text_key key = {
		{frame->address, (uintptr_t)place->mapping, (uintptr_t)place->label, place->offset}};
	const struct kept_text *kept = text_cache_find(&writer->cache, &key, 0);

	if (!kept) {
		json_auto_t *json = place_json(frame->address, place);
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
	for (size_t i = 0; i < count && !frames[i].is_cut && r >= 0; i++)
		r = append_text(writer->out, i ? "," : "") ?: append_frame(writer, &frames[i]);
	snprintf(end, sizeof(end), "],\"cut\":%s,\"period\":%" PRIu64 "}\n",
		 sample_is_cut(sample) ? "true" : "false", MIN(sample->period, (uint64_t)INT64_MAX));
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
