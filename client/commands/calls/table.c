/* `lookback calls`: time by function. */
#include <inttypes.h>

#include "client/commands/calls/command.h"
#include "client/commands/json.h"
#include "client/tty/output.h"
#include "client/tty/terminal.h"
#include "common/base/text.h"
#include "lib/analysis/calls/functions.h"

static int print_json(const struct reading *reading, const struct function_table *table)
{
	json_t *list = json_array();

	for (const struct function_row *row = table->rows;
	     row < table->rows + call_view_rows(reading, table->count); row++) {
		const struct mapping *mapping = row->function->mapping;

		// clang-format off
		list = array_with(list, json_pack("{s:o, s:o, s:I, s:I, s:o, s:o, s:o}",
			"function", text_json(row->function->label),
			"object", text_json(mapping ? mapping->map->name : NULL),
			"calls", (json_int_t)row->count,
			"cut", (json_int_t)row->cut,
			"self", call_duration_json(reading, row->self),
			"total", call_duration_json(reading, row->total),
			"off_cpu", call_duration_json(reading, row->off_cpu)));
		// clang-format on
	}
	return call_view_print_json(reading, table->gaps, json_pack("{s:o}", "functions", list));
}

static void print_text(const struct reading *reading, const struct function_table *table)
{
	size_t count = table->count, shown = call_view_rows(reading, table->count);
	uint64_t calls = 0, busy = 0;

	for (size_t i = 0; i < count; i++) {
		calls += table->rows[i].count;
		busy += table->rows[i].self;
	}
	terminal_line("%" PRIu64 " call%s of %zu function%s, %s on a CPU", calls, plural(calls), count,
		      plural(count), CALL_DURATION(reading, busy));
	call_view_print_coverage(reading, table->gaps);
	if (count)
		terminal_line("%s%s%s",
			      STYLED(STYLE_BOLD, "    self          total   off-cpu     calls  function"));
	for (const struct function_row *row = table->rows; row < table->rows + shown && !output_failed();
	     row++) {
		char share[16] = "?";

		if (call_view_is_timed(reading))
			snprintf(share, sizeof(share), "%.1f%%",
				 busy ? 100.0 * (double)row->self / (double)busy : 0);
		terminal_line("%8s %6s %8s %9s %9" PRIu64 "  %s", CALL_DURATION(reading, row->self), share,
			      CALL_DURATION(reading, row->total),
			      row->off_cpu ? CALL_DURATION(reading, row->off_cpu) : "-", row->count,
			      row->function->label);
	}
	call_view_print_rest(shown, count);
}

int calls_by_function(struct reading *reading)
{
	CLEANUP(function_table_done) struct function_table table = {0};
	int r = function_table_make(reading->reader, &reading->query, &table, &reading->error);

	if (r < 0)
		return r;
	if (reading->cli->json)
		return print_json(reading, &table);
	print_text(reading, &table);
	return 0;
}
