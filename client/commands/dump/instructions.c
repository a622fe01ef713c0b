/* `lookback dump --instructions` */
#include "client/commands/dump/dump.h"
#include "client/commands/dump/lines.h"
#include "client/commands/json.h"
#include "common/base/text.h"
#include "lib/trace/format.h"
#include "lib/trace/range-walk.h"

struct printer {
	struct line_writer writer;
	int cpu;
	struct source_line line; /* of the last instruction that was printed */
};

static struct source_place source_of(const struct line_writer *writer, const struct range_walk *walk)
{
	return symbolize_source(writer->symbolizer, walk->pid, walk->address, writer->time);
}

static const struct kept_text *keep_instruction(struct line_writer *writer, const struct range_walk *walk,
						const struct text_key *key)
{
	char line[OUTPUT_LINE_MAX], text[256], bytes[2 * INSTRUCTION_MAX + 1];
	struct time_span span = {0, TIME_NEVER};
	const struct place place = *lines_place(writer, walk->address, &span);

	if (instruction_text(walk->bytes, walk->size, walk->range->flags, walk->address, text, sizeof(text)) <
	    0)
		snprintf(text, sizeof(text), "?");
	if (writer->reading->cli->json)
		return lines_keep_json(
			writer, key, span,
			json_pack("{s:o, s:s, s:s, s:o}", "place",
				  object_with(place_json(walk->address, &place),
					      source_place_json(writer->symbolizer, source_of(writer, walk))),
				  "bytes", text_hex(bytes, walk->bytes, walk->size), "text", text, "source",
				  source_json(source_of(writer, walk).line)));

	char *task = put_text(put_hex(line, walk->address), "  ");
	char *at = put_text(put_text(put_place(put_text(task, " "), &place), "  "), text);

	return text_cache_add(&writer->cache, key, span, line, (size_t)(at - line), (size_t)(task - line));
}

static char *put_line_if_new(char *at, struct printer *printer, struct source_line line)
{
	if (source_line_equal(line, printer->line))
		return at;
	printer->line = line;
	at = put_text(at, "  # ");
	if (!line.file)
		return put_text(at, "?");
	at += text_escape(at, LABEL_MAX, line.file->path);
	return put_decimal(put_text(at, ":"), line.number, 1);
}

static int write_instruction(struct printer *printer, const struct range_walk *walk)
{
	struct line_writer *writer = &printer->writer;
	int32_t pid = is_kernel_address(walk->recording, walk->address) ? KERNEL_PID : walk->pid;
	struct text_key key = {{walk->address, (uint64_t)pid << 16 | walk->range->flags << 8 | walk->size}};

	memcpy(&key.words[2], walk->bytes, walk->size);

	const struct kept_text *kept = text_cache_find(&writer->cache, &key, writer->time);
	char *at = lines_start(writer, kept ?: keep_instruction(writer, walk, &key), 2 * (size_t)LABEL_MAX);

	if (at && !writer->reading->cli->json)
		at = put_line_if_new(at, printer, source_of(writer, walk).line);
	return lines_end(writer, at) ?: lines_print(writer, false);
}

static int write_range(struct printer *printer, const struct flow_event *range)
{
	struct line_writer *writer = &printer->writer;
	struct range_walk walk = {
		.recording = writer->reading->recording,
		.symbolizer = writer->symbolizer,
		.range = range,
		.pid = writer->run->task.task.pid,
	};
	int r;

	while ((r = range_walk_next(&walk)) > 0)
		if ((r = write_instruction(printer, &walk)) < 0)
			return r;
	if (r == 0)
		return range->branch >= BRANCH_INTERRUPT ? lines_add_loop(writer, range) : 0;

	const struct place *place = symbolize(walk.symbolizer, walk.pid, walk.address, range->time);

	return lines_add_gap(writer, &(struct gap){walk.address, place->mapping, GAP_CODE_CHANGED, false});
}

static int write_run(struct printer *printer, const struct listing_run *run, const struct flow_event *event)
{
	int r = lines_begin_run(&printer->writer, run, event->time);

	if (run->cpu != printer->cpu)
		printer->line = (struct source_line){0};
	printer->cpu = run->cpu;
	for (const struct flow_event *end = event + run->count; event < end && r >= 0; event++) {
		lines_set_time(&printer->writer, event->time);
		r = event->kind == FLOW_GAP ? lines_add_gap(&printer->writer, &event->gap)
					    : write_range(printer, event);
	}
	return r ?: lines_print(&printer->writer, false);
}

static int write_listing(struct printer *printer, struct flow_listing *listing, struct error *error)
{
	CLEANUP(freep) struct listing_piece *piece = malloc(sizeof(*piece));
	int r = piece ? 0 : -ENOMEM;

	while (r >= 0 && (r = flow_listing_next(listing, piece, error)) > 0) {
		const struct flow_event *events = piece->events;

		for (size_t i = 0; i < piece->run_count && r >= 0; events += piece->runs[i++].count)
			r = write_run(printer, &piece->runs[i], events);
	}
	lines_print(&printer->writer, true);
	return r;
}

int dump_instructions(struct reading *reading)
{
	const struct flow_listing_options options = {.all_ranges = true, .by_time = reading->cli->by_time};
	CLEANUP(flow_listing_freep) struct flow_listing *listing = NULL;
	CLEANUP(buffer_done) struct buffer text = {0};
	struct printer printer = {
		.writer = {reading, reading->reader->symbolizer, "instruction", .out = &text}};
	int r = trace_load_disassembler(reading->recording->manifest.trace_format, &reading->error);

	if (r >= 0)
		r = flow_listing_open(reading->reader, &reading->query, options, &listing, &reading->error);
	if (r >= 0)
		r = write_listing(&printer, listing, &reading->error);
	line_writer_done(&printer.writer);
	return r;
}
