/* `lookback dump --branches`. Several threads write the lines, each a piece at a time. */
#include "client/commands/dump/dump.h"
#include "client/commands/dump/lines.h"
#include "client/commands/json.h"
#include "common/base/pipeline.h"

struct slot {
	struct listing_piece piece;
	struct buffer text;
};

struct printer {
	struct reading *reading;
	struct flow_listing *listing;
	struct line_writer writers[PIPELINE_THREADS_MAX];
	struct slot slots[PIPELINE_SLOTS];
};

static const char *kind_of(const struct flow_event *event)
{
	return event->kind == FLOW_RANGE   ? branch_kind_name(event->branch)
	       : event->kind == FLOW_BEGIN ? "begin"
					   : "end";
}

static char *put_end(char *at, const struct line_writer *writer, uint64_t address, struct time_span *span)
{
	return address ? put_place(at, lines_place(writer, address, span)) : put_text(at, "-");
}

static json_t *end_json(const struct line_writer *writer, uint64_t address, struct time_span *span)
{
	return address ? place_json(address, lines_place(writer, address, span)) : json_null();
}

static const struct kept_text *keep_branch(struct line_writer *writer, const struct flow_event *event,
					   const struct text_key *key)
{
	struct time_span span = {0, TIME_NEVER};
	char text[OUTPUT_LINE_MAX];

	if (writer->reading->cli->json) {
		json_t *from = end_json(writer, event->from, &span), *to = end_json(writer, event->to, &span);

		return lines_keep_json(
			writer, key, span,
			json_pack("{s:s, s:o, s:o}", "kind", kind_of(event), "from", from, "to", to));
	}

	char *task = put_text(put_hex(put_text(put_hex(text, event->from), " => "), event->to), "  ");
	char *at = put_text(put_text(put_text(task, " "), kind_of(event)), " ");

	at = put_end(put_text(put_end(at, writer, event->from, &span), " => "), writer, event->to, &span);
	return text_cache_add(&writer->cache, key, span, text, (size_t)(at - text), (size_t)(task - text));
}

static int write_run(struct line_writer *writer, const struct listing_run *run,
		     const struct flow_event *event)
{
	const struct recording *recording = writer->reading->recording;
	int r = lines_begin_run(writer, run, event->time);

	for (const struct flow_event *end = event + run->count; event < end && r >= 0; event++) {
		lines_set_time(writer, event->time);
		if (unlikely(event->kind == FLOW_GAP)) {
			r = lines_add_gap(writer, &event->gap);
			continue;
		}
		if (unlikely(event->kind == FLOW_END || event->branch >= BRANCH_INTERRUPT) &&
		    (r = lines_add_loop(writer, event)) < 0)
			break;

		/* A branch within the kernel reads the same in every process. */
		int32_t pid = is_kernel_address(recording, MIN(event->from, event->to)) ? KERNEL_PID
											: run->task.task.pid;
		const struct text_key key = {
			{event->from, event->to, (uint64_t)pid, event->kind | event->branch << 8}};
		const struct kept_text *kept = text_cache_find(&writer->cache, &key, event->time);

		r = lines_end(writer, lines_start(writer, kept ?: keep_branch(writer, event, &key), 0));
	}
	return r;
}

static int take(void *context, size_t index)
{
	struct printer *printer = context;

	return flow_listing_next(printer->listing, &printer->slots[index].piece, &printer->reading->error);
}

static int write_piece(void *context, size_t index, size_t thread)
{
	struct printer *printer = context;
	struct reading *reading = printer->reading;
	struct line_writer *writer = &printer->writers[thread];
	struct slot *slot = &printer->slots[index];
	const struct flow_event *events = slot->piece.events;
	int r = 0;

	if (!writer->symbolizer) {
		*writer = (struct line_writer){.reading = reading, .type = "branch"};
		if ((r = symbolizer_new(reading->recording, &writer->symbolizer)) < 0)
			return r;
		symbolizer_use_debug_info(writer->symbolizer, reading->reader->debug);
	}
	writer->out = &slot->text;
	slot->text.size = 0;
	for (size_t i = 0; i < slot->piece.run_count && r >= 0; events += slot->piece.runs[i++].count)
		r = write_run(writer, &slot->piece.runs[i], events);
	return r;
}

static int deliver(void *context, size_t index)
{
	const struct buffer *text = &((struct printer *)context)->slots[index].text;

	output_write(text->data, text->size);
	return output_failed() ? -EPIPE : 0;
}

int dump_branches(struct reading *reading)
{
	static const struct pipeline_ops ops = {take, write_piece, deliver};
	CLEANUP(freep) struct printer *printer = calloc(1, sizeof(*printer));

	if (!printer)
		return -ENOMEM;
	printer->reading = reading;

	int r = flow_listing_open(reading->reader, &reading->query,
				  (struct flow_listing_options){.by_time = reading->cli->by_time},
				  &printer->listing, &reading->error);

	if (r >= 0)
		r = pipeline_run(reading->cli->threads, &ops, printer);
	flow_listing_free(printer->listing);
	for (size_t i = 0; i < PIPELINE_THREADS_MAX; i++) {
		symbolizer_free(printer->writers[i].symbolizer);
		line_writer_done(&printer->writers[i]);
	}
	for (size_t i = 0; i < PIPELINE_SLOTS; i++)
		buffer_done(&printer->slots[i].text);
	return r;
}
