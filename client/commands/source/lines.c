/* `lookback lines` */
#include "lib/analysis/source/lines.h"

#include <inttypes.h>

#include "client/commands/json.h"
#include "client/commands/source-view.h"
#include "client/commands/source/heading.h"
#include "client/tty/terminal.h"
#include "common/base/text.h"
#include "lib/analysis/source/choice.h"

enum { TEXT_COLUMNS_MAX = 52, CALLEE_ROWS_SHOWN = 8, TITLE_MAX = 2048, WAY_TEXT_MAX = 2 * SOURCE_TEXT_MAX };

static const char *group_title(char out[static TITLE_MAX], const struct line_group *group)
{
	const char *names[SCOPE_DEPTH_MAX + 1];
	size_t count = 0, length = 0;

	for (; group; group = group->caller)
		names[count++] = group->label;
	while (count-- && length < TITLE_MAX)
		length += (size_t)snprintf(out + length, TITLE_MAX - length, "%s%s", names[count],
					   count ? " > " : "");
	return out;
}

static const char *row_text(const struct reading *reading, const struct line_row *row)
{
	return debug_info_text(reading->reader->debug, row->scope, row->line);
}

static const char *way_text(char out[static WAY_TEXT_MAX], const struct line_row *row,
			    const struct line_way *way)
{
	static const char *const words[] = {
		[WAY_OUT] = "to its end", [WAY_TAKEN] = "taken", [WAY_NOT_TAKEN] = "not taken"};
	int length;

	if (way->kind != WAY_TO_LINE)
		length = sprintf(out, "%s", words[way->kind]);
	else if (way->line.file == row->line.file)
		length = sprintf(out, "to line %d", way->line.number);
	else
		length = sprintf(out, "to %s", SOURCE_LINE(way->line));
	if (way->tally.times > 1)
		sprintf(out + length, " (%" PRIu64 "x)", way->tally.times);
	return out;
}

static const char *share_text(char out[static 80], const struct call_lines *lines, uint32_t calls,
			      bool has_own_branch)
{
	if (lines->calls == 1)
		return "";
	if (calls == 1)
		return "only in this call";
	snprintf(out, 80, "in %" PRIu32 " of %zu calls%s", calls, lines->calls,
		 has_own_branch ? ", by a branch only in this call" : "");
	return out;
}

static void print_part(const char *lead, size_t columns, const char *way, const char *share, bool stands_out)
{
	terminal_line("%s%s%s%s%s%s%s%s", stands_out ? terminal_style(STYLE_WARNING) : "",
		      stands_out ? "*" : " ", *way || *share ? PADDED(lead, columns) : lead,
		      *way || *share ? "  " : "",
		      *share ? PADDED(way, MAX(terminal_columns(way), (size_t)14)) : way, *share ? "  " : "",
		      share, stands_out ? terminal_style(STYLE_PLAIN) : "");
}

static void lead_of(const struct reading *reading, const struct line_row *row, char *out, size_t size)
{
	const char *text = row_text(reading, row);

	if (row->line.file)
		snprintf(out, size, "%5d%s%s", row->line.number, text ? "  " : "", text ? TEXT(text) : "");
	else
		snprintf(out, size, " +0x%" PRIx64, row->offset);
}

static void print_row(const struct reading *reading, const struct call_lines *lines,
		      const struct line_row *row, size_t columns)
{
	char lead[1100], way[WAY_TEXT_MAX], share[80];
	bool has_way = false;

	lead_of(reading, row, lead, sizeof(lead));
	for (const struct line_way *at = row->ways; at; at = at->next) {
		if (!at->tally.times)
			continue;
		print_part(has_way ? "" : lead, columns, way_text(way, row, at),
			   share_text(share, lines, at->tally.calls, at->has_own_branch),
			   line_way_stands_out(lines, at));
		has_way = true;
	}
	if (!has_way)
		print_part(lead, columns, row->selects ? "chooses unseen" : "",
			   row->tally.calls < lines->calls ? share_text(share, lines, row->tally.calls, false)
							   : "",
			   line_row_stands_out(lines, row));
}

static void print_title(const struct line_row *row)
{
	const struct source_line call = row->group->call;
	char title[TITLE_MAX], from[SOURCE_TEXT_MAX + 16] = "";

	if (call.file && call.file == row->line.file)
		snprintf(from, sizeof(from), ", from line %d", call.number);
	else if (call.file)
		snprintf(from, sizeof(from), ", from %s", SOURCE_LINE(call));
	terminal_line("%s%s%s%s%s%s", STYLED(STYLE_BOLD, group_title(title, row->group)),
		      row->line.file ? "  " : "", row->line.file ? TEXT(row->line.file->name) : "", from);
}

static size_t rows_shown(const struct reading *reading, const struct call_lines *lines)
{
	size_t whole = 0;

	while (whole < lines->count && lines->rows[whole]->group->is_whole)
		whole++;
	return MIN(lines->count, reading->cli->top ? reading->cli->top : whole + CALLEE_ROWS_SHOWN);
}

static void print_rows(const struct reading *reading, const struct call_lines *lines)
{
	size_t shown = rows_shown(reading, lines), columns = 0;
	const struct line_row *last = NULL;
	char lead[1100];
	bool selects = false;

	for (size_t i = 0; i < shown; i++) {
		lead_of(reading, lines->rows[i], lead, sizeof(lead));
		columns = MAX(columns, MIN(terminal_columns(lead), (size_t)TEXT_COLUMNS_MAX));
	}
	for (size_t i = 0; i < shown; last = lines->rows[i++]) {
		const struct line_row *row = lines->rows[i];

		if (!row->group->is_whole && (!last || last->group->is_whole))
			terminal_line("%s%s%s",
				      STYLED(STYLE_DIM,
					     "in what it called, only the turns that no other call took:"));
		if (!last || last->group != row->group ||
		    (row->line.file && last->line.file != row->line.file))
			print_title(row);
		print_row(reading, lines, row, columns);
		selects |= row->selects && !row->ways;
	}
	call_view_print_rest(shown, lines->count);
	if (lines->left_out)
		terminal_line("%s%zu line%s inlined from other files took no turn; --depth 1 lists all%s",
			      terminal_style(STYLE_DIM), lines->left_out, plural(lines->left_out),
			      terminal_style(STYLE_PLAIN));
	if (selects)
		terminal_line("%s%s%s", STYLED(STYLE_DIM, "a line that chooses unseen has a conditional "
							  "move, whose outcome no trace shows"));
}

static int print_text(const struct reading *reading, const struct chosen_calls *chosen,
		      const struct call_lines *lines)
{
	call_view_print_coverage(reading, chosen->list.gaps);

	int r = heading_print(reading, &chosen->paths, chosen->subject);

	if (r < 0)
		return r;
	if (chosen->all_count > lines->calls)
		terminal_line("beside the %zu calls nearest to it, of %zu", lines->calls - 1,
			      chosen->all_count - 1);
	else if (reading->cli->function && lines->calls > 1)
		terminal_line("of %zu calls, the last that went the rarest way", lines->calls);
	print_rows(reading, lines);
	if (!lines->count)
		terminal_line(
			"it has no source line and no condition of its own; --depth 2 lists its callees'");
	return 0;
}

static json_t *ways_json(const struct call_lines *lines, const struct line_row *row)
{
	static const char *const kinds[] = {[WAY_TO_LINE] = "line",
					    [WAY_OUT] = "end",
					    [WAY_TAKEN] = "taken",
					    [WAY_NOT_TAKEN] = "not-taken"};
	json_t *ways = json_array();

	for (const struct line_way *way = row->ways; way; way = way->next)
		ways = array_with(ways,
				  json_pack("{s:s, s:o, s:I, s:I, s:b}", "to", kinds[way->kind], "source",
					    source_json(way->line), "times", (json_int_t)way->tally.times,
					    "calls", (json_int_t)way->tally.calls, "only_this_call",
					    line_way_stands_out(lines, way)));
	return ways;
}

static json_t *row_json(const struct reading *reading, const struct call_lines *lines,
			const struct line_row *row)
{
	json_t *functions = json_array();

	for (const struct line_group *group = row->group; group; group = group->caller)
		functions = array_with(functions, json_string(group->label));
	// clang-format off
	return json_pack("{s:o, s:o, s:o, s:o, s:I, s:I, s:b, s:b, s:o}",
		"functions", functions,
		"source", source_json(row->line),
		"offset", row->line.file ? json_null() : json_integer((json_int_t)row->offset),
		"text", text_json(row_text(reading, row)),
		"times", (json_int_t)row->tally.times,
		"calls", (json_int_t)row->tally.calls,
		"only_this_call", line_row_stands_out(lines, row),
		"conditional_move", row->selects,
		"ways", ways_json(lines, row));
	// clang-format on
}

static int print_json(const struct reading *reading, const struct chosen_calls *chosen,
		      const struct call_lines *lines)
{
	json_t *rows = json_array();

	for (size_t i = 0; i < call_view_rows(reading, lines->count); i++)
		rows = array_with(rows, row_json(reading, lines, lines->rows[i]));
	return call_view_print_json(reading, chosen->list.gaps,
				    json_pack("{s:o, s:I, s:I, s:o}", "call",
					      heading_json(reading, &chosen->paths, chosen->subject), "calls",
					      (json_int_t)chosen->all_count, "compared",
					      (json_int_t)lines->calls, "lines", rows));
}

static int print_lines(struct reading *reading)
{
	const struct cli *cli = reading->cli;
	CLEANUP(chosen_calls_done) struct chosen_calls chosen = {0};
	CLEANUP(call_lines_done) struct call_lines lines = {0};
	int r = call_view_need_trace(reading, "lines");

	if (r >= 0 && cli->function)
		r = choose_rarest_call(reading->reader, &reading->query,
				       (struct call_subject){cli->function, cli->syscalls}, &chosen,
				       &reading->error);
	else if (r >= 0)
		r = choose_call_and_neighbours(reading->reader, &reading->query, &cli->call, cli->syscalls,
					       &chosen, &reading->error);
	debug_info_forget_misses(reading->reader->debug);
	if (r >= 0)
		r = call_lines_find(&chosen.paths, chosen.subject, cli->depth ?: cli->json, &lines);
	if (r < 0)
		return r;
	return cli->json ? print_json(reading, &chosen, &lines) : print_text(reading, &chosen, &lines);
}

int command_lines(const struct cli *cli)
{
	struct cli own = *cli;

	if (!own.call.text)
		cli_find_function(&own);
	if (!own.function == !own.call.text)
		return cli_usage_error(cli, "lines needs either FUNCTION or --call F@N");
	if (own.function && !*own.function)
		return cli_usage_error(cli, "FUNCTION is empty");
	return reading_run_on_calls(&own, print_lines);
}
