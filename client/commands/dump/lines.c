#include "client/commands/dump/lines.h"

#include <assert.h>

#include "client/commands/json.h"
#include "common/base/text.h"
#include "lib/trace/range-walk.h"

#define PRINT_SIZE (128 * KIB)

static const struct time_span always = {0, TIME_NEVER};

void line_writer_done(struct line_writer *writer)
{
	text_cache_done(&writer->cache);
	text_cache_done(&writer->json_tasks);
}

char *put_stamp(char *at, const struct reading *reading, int cpu, uint64_t time)
{
	at = put_text(at, "[");
	at = put_text(cpu >= 0 && cpu < 1000 ? put_thousandths(at, (uint64_t)cpu) : put_decimal(at, cpu, 3),
		      "] ");
	return time ? put_seconds(at, recording_time(reading->recording, time)) : put_text(at, "?");
}

static char *put_signed(char *at, int64_t value)
{
	return value < 0 ? put_decimal(put_text(at, "-"), -(uint64_t)value, 1) : put_decimal(at, value, 1);
}

static char *put_json_head(char *at, const struct line_writer *writer, const char *type)
{
	at = put_text(put_text(put_text(at, "{\"type\":\""), type), "\",\"cpu\":");
	at = put_text(put_signed(at, writer->run->cpu), ",\"time\":");
	return writer->time ? put_signed(at, recording_time(writer->reading->recording, writer->time))
			    : put_text(at, "null");
}

static uint64_t distance_to_trigger(const struct line_writer *writer, uint64_t time)
{
	int64_t after = recording_time(writer->reading->recording, time);

	return after < 0 ? -(uint64_t)after : (uint64_t)after;
}

static void write_head(struct line_writer *writer, const char *type, uint64_t time)
{
	uint64_t distance = distance_to_trigger(writer, time), fraction = distance % NSEC_PER_MSEC;
	char *end;

	writer->time = time;
	if (writer->reading->cli->json)
		end = put_json_head(writer->head, writer, type);
	else
		end = put_text(put_stamp(writer->head, writer->reading, writer->run->cpu, time),
			       writer->run->unordered ? "~ " : " ");
	writer->head_length = (size_t)(end - writer->head);
	/* Nearer to the trigger, the sign changes, and a number of JSON has fewer digits. */
	writer->millisecond = 0;
	if (time > NSEC_PER_MSEC && distance >= NSEC_PER_MSEC)
		writer->millisecond = recording_time(writer->reading->recording, time) < 0
					      ? time + fraction - (NSEC_PER_MSEC - 1)
					      : time - fraction;
}

void lines_change_time(struct line_writer *writer, uint64_t time)
{
	if (unlikely(!writer->millisecond || time - writer->millisecond >= NSEC_PER_MSEC)) {
		write_head(writer, writer->type, time);
		return;
	}

	uint64_t distance = distance_to_trigger(writer, time);
	size_t behind = writer->reading->cli->json ? 0 : 1 + writer->run->unordered;

	writer->time = time;
	put_thousandths(put_thousandths(writer->head + writer->head_length - behind - 6, distance / 1000),
			distance);
}

static const struct kept_text *keep_json(struct text_cache *cache, const struct text_key *key,
					 struct time_span span, json_t *fields)
{
	CLEANUP(freep) char *text = text_json_dumps(fields, JSON_COMPACT);

	json_decref(fields);
	if (!text)
		return NULL;
	/* They go on from the fields before them. */
	text[0] = ',';
	return text_cache_add(cache, key, span, text, strlen(text), 0);
}

const struct kept_text *lines_keep_json(struct line_writer *writer, const struct text_key *key,
					struct time_span span, json_t *fields)
{
	return keep_json(&writer->cache, key, span, fields);
}

static const struct kept_text *json_task_of(struct line_writer *writer, const struct listing_run *run)
{
	const struct task_name *name = &run->task;
	const struct text_key key = {
		{(uint64_t)name->task.pid, (uint64_t)name->task.tid, (uintptr_t)name->comm, run->unordered}};
	const struct kept_text *kept = text_cache_find(&writer->json_tasks, &key, 0);
	const struct cli *cli = writer->reading->cli;

	return kept
		       ?: keep_json(&writer->json_tasks, &key, always,
				    json_pack("{s:o, s:o*}", "task", task_json(name), "unordered",
					      cli->by_time && cli->listing != LISTING_SAMPLES
						      ? json_boolean(run->unordered)
						      : NULL));
}

int lines_begin_run(struct line_writer *writer, const struct listing_run *run, uint64_t time)
{
	const char *task = run->task.text;

	writer->task_length = run->task.length;
	if (writer->reading->cli->json) {
		const struct kept_text *kept = json_task_of(writer, run);

		if (!kept)
			return -ENOMEM;
		task = kept->text;
		writer->task_length = kept->length - strlen("}");
	}
	assert(writer->task_length <= LINE_TASK_MAX);
	memcpy(writer->task, task, writer->task_length);
	writer->run = run;
	write_head(writer, writer->type, time);
	return 0;
}

const struct place *lines_place(const struct line_writer *writer, uint64_t address, struct time_span *span)
{
	int32_t pid = writer->run->task.task.pid;
	struct time_span holds = symbolizer_code(writer->symbolizer, pid, address, writer->time)->region.span;

	*span = (struct time_span){MAX(span->from, holds.from), MIN(span->until, holds.until)};
	return symbolize(writer->symbolizer, pid, address, writer->time);
}

/* A line of another type than the listing's own. Takes over the fields. */
static int add_json(struct line_writer *writer, const char *type, json_t *fields)
{
	write_head(writer, type, writer->time);

	/* For no time, so that it is never found. */
	const struct kept_text *kept =
		lines_keep_json(writer, &(struct text_key){0}, (struct time_span){0}, fields);
	int r = lines_end(writer, lines_start(writer, kept, 0));

	write_head(writer, writer->type, writer->time);
	return r;
}

static int add_json_gap(struct line_writer *writer, const struct gap *gap)
{
	json_t *fields = gap_json(writer->reading, writer->run->cpu, writer->time, gap);

	json_object_del(fields, "cpu");
	json_object_del(fields, "time");
	return add_json(writer, "gap", fields);
}

int lines_add_loop(struct line_writer *writer, const struct flow_event *event)
{
	if (!is_in_silent_loop(writer->reading->recording, writer->symbolizer, writer->run->task.task.pid,
			       event->from, writer->time, event->flags))
		return 0;

	const struct place *place = lines_place(writer, event->from, &(struct time_span){0});
	char line[OUTPUT_LINE_MAX];

	if (writer->reading->cli->json)
		return add_json(writer, "loop", json_pack("{s:o}", "place", place_json(event->from, place)));

	char *at = put_hex(put_bytes(line, writer->head, writer->head_length), event->from);

	at = put_text(at, " => 0  loop: an unknown number of rounds, at ");
	return buffer_append(writer->out, line, (size_t)(put_text(put_place(at, place), "\n") - line));
}

int lines_add_gap(struct line_writer *writer, const struct gap *gap)
{
	char line[OUTPUT_LINE_MAX], detail[LABEL_MAX];

	if (writer->reading->cli->json)
		return add_json_gap(writer, gap);

	char *at = put_hex(put_bytes(line, writer->head, writer->head_length), gap->address);

	at = put_text(put_text(put_text(at, " => 0  gap: "), gap_cause_name(gap->cause)), ": ");
	at += text_escape(at, LABEL_MAX, gap_describe(gap, detail, sizeof(detail)));
	return buffer_append(writer->out, line, (size_t)(put_text(at, "\n") - line));
}

int lines_print(struct line_writer *writer, bool all)
{
	struct buffer *out = writer->out;

	if (out->size < (all ? 1 : PRINT_SIZE))
		return 0;
	output_write(out->data, out->size);
	out->size = 0;
	return output_failed() ? -EPIPE : 0;
}
