/* Where a process crashed or the kernel oopsed, as text and as JSON. */
#include <inttypes.h>

#include "client/commands/json.h"
#include "client/commands/show/sections.h"
#include "client/commands/source-view.h"
#include "client/tty/terminal.h"
#include "common/base/text.h"

enum { ROWS_MAX = 12, REGISTERS_IN_LINE = 4, NAME_COLUMNS_MAX = 56, ROW_TEXT_MAX = 1200 };

struct row {
	char name[ROW_TEXT_MAX];
	struct source_place place;
};

struct rows {
	struct row shown[ROWS_MAX];
	size_t count;      /* also those that do not fit */
	bool ends_in_main; /* whose callers are of no interest */
};

static void add_row(struct rows *rows, const char *name, struct source_place place)
{
	if (rows->count < ROWS_MAX) {
		snprintf(rows->shown[rows->count].name, ROW_TEXT_MAX, "%s", name);
		rows->shown[rows->count].place = place;
	}
	rows->count++;
}

static const struct place *place_of(const struct reading *reading, const struct crash_site *site,
				    const struct crash_frame *frame)
{
	return symbolize(reading->reader->symbolizer, site->task.task.pid, frame->address - frame->is_return,
			 site->time);
}

/* Without a line, the offset and the object are what a reader can look up. */
static void name_frame(const struct reading *reading, const struct crash_site *site,
		       const struct crash_frame *frame, bool has_line, char out[static ROW_TEXT_MAX])
{
	const struct place *place = frame->address ? place_of(reading, site, frame) : NULL;
	int length = snprintf(out, ROW_TEXT_MAX, "%.*s", LABEL_MAX,
			      place && !has_line ? place->label->text : frame->label);

	if (place && !place->mapping)
		snprintf(out, ROW_TEXT_MAX, "0x%" PRIx64 " (no known code)", frame->address);
	else if (place && (!has_line || frame == site->frames))
		length += sprintf(out + length, "+0x%" PRIx64, place->offset + frame->is_return);
	if (frame->mapping && *out != '[' &&
	    (frame->mapping->map->kind == MAP_KIND_MODULE ||
	     (!has_line && frame->mapping->map->kind != MAP_KIND_KERNEL)))
		snprintf(out + length, ROW_TEXT_MAX - (size_t)length, " [%.100s]",
			 TEXT(basename(frame->mapping->map->name)));
}

static void gather_rows(const struct reading *reading, const struct crash_site *site, struct rows *rows)
{
	char name[ROW_TEXT_MAX];

	for (const struct crash_frame *frame = site->frames; frame < site->frames + site->frame_count;
	     frame++) {
		struct source_place place = crash_frame_source(reading->reader, site, frame);

		for (; source_place_is_inlined(&place); place = source_place_outward(place))
			if (!rows->count || !source_scope_is_library_detail(place.scope))
				add_row(rows,
					symbolize_inlined(reading->reader->symbolizer, place.scope)->text,
					place);
		name_frame(reading, site, frame, place.line.file, name);
		add_row(rows, name, place);
		rows->ends_in_main =
			streq(frame->label, "main") ||
			(strrchr(frame->label, ':') && streq(strrchr(frame->label, ':'), ":main"));
		if (rows->ends_in_main)
			break;
	}
}

static void print_heading(const struct reading *reading, const struct crash_site *site)
{
	const struct manifest *manifest = &reading->recording->manifest;
	char signal[32], cpu[32] = "", address[48] = "";

	if (site->cpu >= 0)
		snprintf(cpu, sizeof(cpu), " on cpu%d", site->cpu);
	if (site->has_address)
		snprintf(address, sizeof(address), " at address 0x%" PRIx64, site->address);
	terminal_line("%s%s%s%s%s%s%s%s: %s%s%s%s", terminal_style(STYLE_BOLD),
		      site->in_kernel ? "the kernel" : TEXT(manifest->trigger.name ?: manifest->trigger.kind),
		      site->in_kernel ? " oopsed" : " fired", terminal_style(STYLE_PLAIN),
		      site->task.length ? " in " : "", site->task.text, TASK_TAG(&site->task), cpu,
		      terminal_style(STYLE_BAD),
		      site->in_kernel ? site->event ?: "fault"
		      : site->signal  ? signal_text(signal, site->signal)
				      : "a crash",
		      address, terminal_style(STYLE_PLAIN));
}

static void print_instruction(const struct crash_site *site)
{
	char registers[REGISTERS_IN_LINE * 32] = "", *at = registers;
	size_t count = 0;

	for (size_t i = 0; i < site->registers.count; i++) {
		if (!(site->inputs >> i & 1) || !crash_register_is_known(&site->registers, i))
			continue;
		if (count++ == REGISTERS_IN_LINE) {
			terminal_line("      %s", at = registers);
			count = 1;
		}
		at += sprintf(at, " %s=%#" PRIx64, crash_register_name(site->registers.count, i),
			      site->registers.values[i]);
	}
	if (*site->instruction)
		terminal_line("    => %s%s%s", site->instruction, *registers ? "   " : "", registers);
	else if (*registers)
		terminal_line("      %s", registers);
}

static void print_rows(const struct reading *reading, const struct crash_site *site, const struct rows *rows)
{
	size_t shown = MIN(rows->count, (size_t)ROWS_MAX), columns = 0;
	bool has_text = false;

	for (size_t i = 0; i < shown; i++)
		if (rows->shown[i].place.line.file &&
		    terminal_columns(rows->shown[i].name) <= NAME_COLUMNS_MAX)
			columns = MAX(columns, terminal_columns(rows->shown[i].name));
	for (const struct row *row = rows->shown; row < rows->shown + shown; row++) {
		const struct source_file *file = row->place.line.file;
		const char *text =
			has_text || !file || file->is_library
				? NULL
				: debug_info_text(reading->reader->debug, row->place.scope, row->place.line);

		terminal_line("  %s%*s%s%s%s", row->name,
			      file ? (int)saturating_sub(columns, terminal_columns(row->name)) + 2 : 0, "",
			      SOURCE_LINE(row->place.line), text ? "   " : "", text ? TEXT(text) : "");
		has_text |= file && !file->is_library;
		if (row == rows->shown)
			print_instruction(site);
	}
	if (rows->count > shown)
		terminal_line("  (%zu outer calls; --json has all)", rows->count - shown);
	else if (site->callers_unknown && !rows->ends_in_main)
		terminal_line("  (callers unknown)");
}

/* An abort is raised deep in a library, and the program's own call is the one to read. */
static const struct crash_frame *frame_to_read(const struct crash_site *site)
{
	const struct crash_frame *first = NULL;

	for (const struct crash_frame *frame = site->frames; frame < site->frames + site->frame_count;
	     frame++) {
		if (!frame->call || !frame->symbol || frame->call->flags & CALL_SAMPLED)
			continue;
		first = first ?: frame;
		if (site->in_kernel || !strstr(frame->mapping->map->name, ".so"))
			return frame;
	}
	return first;
}

/* As a list of strings; empty if the trace does not show the crash. */
static json_t *next_commands(const struct reading *reading, const struct crash_site *site)
{
	const struct crash_frame *frame = frame_to_read(site);
	int32_t tid = site->task.task.tid;
	char name[LABEL_MAX + 8], filter[32];

	if (!frame)
		return json_array();
	snprintf(name, sizeof(name), "%s@last", frame->label);
	snprintf(filter, sizeof(filter), tid > 0 ? "--pid %d" : "--cpu %d", tid > 0 ? tid : site->cpu);

	CLEANUP(freep) char *call = word_for_shell(name);
	CLEANUP(freep) char *lines = command_for_shell(reading, "lines");
	CLEANUP(freep) char *gdb = command_for_shell(reading, "gdb");

	if (!call || !lines || !gdb)
		return NULL;
	return json_pack("[o, o]", json_sprintf("%s %s --until 0 --call %s", lines, filter, call),
			 json_string(gdb));
}

int crash_site_print(const struct reading *reading, const struct crash_site *site)
{
	if (!site->frame_count)
		return 0;

	CLEANUP(freep) struct rows *rows = calloc(1, sizeof(*rows));
	json_auto_t *next = next_commands(reading, site);

	if (!rows || !next)
		return -ENOMEM;
	gather_rows(reading, site, rows);
	putchar('\n');
	print_heading(reading, site);
	print_rows(reading, site, rows);
	for (size_t i = 0; i < json_array_size(next); i++)
		printf("%s %s\n", i ? "     " : "next:", json_string_value(json_array_get(next, i)));
	putchar('\n');
	return 0;
}

static json_t *word_json(uint64_t word)
{
	return json_sprintf("0x%" PRIx64, word);
}

static json_t *registers_json(const struct crash_registers *registers, uint64_t wanted)
{
	json_t *values = json_object();

	for (size_t i = 0; i < registers->count; i++)
		if (wanted >> i & 1 && crash_register_is_known(registers, i))
			values = object_with(values,
					     json_pack("{s:o}", crash_register_name(registers->count, i),
						       word_json(registers->values[i])));
	return values;
}

static json_t *frames_json(const struct reading *reading, const struct crash_site *site)
{
	json_t *frames = json_array();

	for (const struct crash_frame *frame = site->frames; frame < site->frames + site->frame_count;
	     frame++) {
		json_t *fields = json_pack("{s:s, s:o, s:o, s:o}", "function", frame->label, "symbol",
					   text_json(frame->symbol), "object",
					   text_json(frame->mapping ? frame->mapping->map->name : NULL),
					   "address", address_json(frame->address));

		frames = array_with(frames,
				    object_with(fields, source_place_json(reading->reader->symbolizer,
									  crash_frame_source(reading->reader,
											     site, frame))));
	}
	return frames;
}

json_t *crash_site_json(const struct reading *reading, const struct crash_site *site)
{
	char signal[32];

	if (!site->frame_count)
		return json_null();
	// clang-format off
	return json_pack("{s:b, s:o, s:o, s:o, s:o, s:o, s:o, s:b, s:o}",
		"kernel", site->in_kernel,
		"signal", text_json(site->signal ? signal_text(signal, site->signal) : NULL),
		"event", text_json(site->event),
		"address", site->has_address ? word_json(site->address) : json_null(),
		"instruction", text_json(*site->instruction ? site->instruction : NULL),
		"registers", registers_json(&site->registers, site->inputs),
		"stack", frames_json(reading, site),
		"callers_unknown", site->callers_unknown,
		"next", next_commands(reading, site));
	// clang-format on
}
