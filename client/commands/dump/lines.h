/* What the lines of `dump` share, as text and as JSON: a head with the CPU and the time, and a kept text. */
#pragma once

#include "client/commands/dump/text-cache.h"
#include "client/commands/reading.h"
#include "client/tty/output.h"
#include "lib/analysis/listing/flow.h"

enum { LINE_HEAD_MAX = 128, LINE_TASK_MAX = 256 };

/* One for each thread. Start from zeros and the first four fields. */
struct line_writer {
	const struct reading *reading;
	struct symbolizer *symbolizer;
	const char *type; /* of the JSON objects */
	struct buffer *out;
	struct text_cache cache, json_tasks;

	const struct listing_run *run;
	uint64_t time;
	uint64_t millisecond; /* the head holds for all times from this one to the next, but for six digits */
	size_t head_length, task_length;
	char head[LINE_HEAD_MAX + TEXT_SLACK], task[LINE_TASK_MAX + TEXT_SLACK];
};

void line_writer_done(struct line_writer *writer);

/* The functions that return an int return 0 or -ENOMEM. */

/* The lines that follow are of this run, which stays where it is meanwhile, and start at this time. */
int lines_begin_run(struct line_writer *writer, const struct listing_run *run, uint64_t time);
void lines_change_time(struct line_writer *writer, uint64_t time);
int lines_add_gap(struct line_writer *writer, const struct gap *gap);
/* For an interrupt or a FLOW_END: adds a line if that is in a loop whose rounds the trace does not show. */
int lines_add_loop(struct line_writer *writer, const struct flow_event *event);
/* Prints what `out` holds, once that is worth a system call or if asked for all. -EPIPE if a write failed. */
int lines_print(struct line_writer *writer, bool all);

/* The place of an address in the run's task. Narrows `span` to the time for which that holds. */
const struct place *lines_place(const struct line_writer *writer, uint64_t address, struct time_span *span);
/* Keeps the rest of a line of JSON, behind the task. Takes over the fields. NULL if memory ran out. */
const struct kept_text *lines_keep_json(struct line_writer *writer, const struct text_key *key,
					struct time_span span, json_t *fields);

static inline void lines_set_time(struct line_writer *writer, uint64_t time)
{
	if (time != writer->time)
		lines_change_time(writer, time);
}

/* Quicker than memcpy() for a short text, but it reads and writes up to TEXT_SLACK bytes too many. */
static inline char *put_strides(char *at, const char *text, size_t length)
{
	size_t done = 0;

	do {
		memcpy(at + done, text + done, TEXT_SLACK);
		/* Or the compiler would make a call of memcpy() of the loop. */
		__asm__("" ::: "memory");
	} while ((done += TEXT_SLACK) < length);
	return at + length;
}

/* Writes the head, the task and a kept text, and leaves room for `more` bytes. NULL if memory ran out. */
static inline char *lines_start(struct line_writer *writer, const struct kept_text *kept, size_t more)
{
	struct buffer *out = writer->out;

	if (unlikely(!kept || ARRAY_RESERVE(out->data, out->capacity,
					    out->size + LINE_HEAD_MAX + LINE_TASK_MAX + TEXT_SLACK + 1 +
						    kept->length + more) < 0))
		return NULL;

	size_t task_at = kept->task_at, length = kept->length;
	char *at = put_strides((char *)out->data + out->size, writer->head, writer->head_length);

	at = put_strides(at, kept->text, task_at);
	at = put_strides(at, writer->task, writer->task_length);
	return put_strides(at, kept->text + task_at, length - task_at);
}

/* `end` may be the NULL of lines_start(). */
static inline int lines_end(struct line_writer *writer, char *end)
{
	if (unlikely(!end))
		return -ENOMEM;
	*end++ = '\n';
	writer->out->size = (size_t)(end - (char *)writer->out->data);
	return 0;
}

/* "[001] -0.000780000" */
char *put_stamp(char *at, const struct reading *reading, int cpu, uint64_t time);

/* "memset+0x1f" */
static inline char *put_place(char *at, const struct place *place)
{
	at = put_bytes(at, place->label->text, place->label->length);
	return place->mapping ? put_hex(put_text(at, "+0x"), place->offset) : at;
}
