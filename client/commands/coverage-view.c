#include "client/commands/coverage-view.h"

#include "client/commands/json.h"
#include "client/tty/output.h"
#include "client/tty/terminal.h"
#include "common/base/text.h"
#include "lib/analysis/headline.h"

static void describe_holes(const struct reading *reading, const struct coverage *coverage, unsigned kinds,
			   void (*say)(const char *format, ...) PRINTF_LIKE(1, 2))
{
	char text[HEADLINE_MAX];

	for (size_t next = 0; next < coverage->hole_count;) {
		bool wanted = kinds & KNOWLEDGE_BIT(coverage->holes[next].kind);

		headline_holes(reading->recording, coverage, &next, text);
		if (wanted)
			say("%s", text);
	}
}

/* Not cut to the terminal's width, since the times come last. */
static PRINTF_LIKE(1, 2) void print_warning(const char *format, ...)
{
	va_list arguments;

	fputs(terminal_style(STYLE_WARNING), stdout);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	puts(terminal_style(STYLE_PLAIN));
}

void holes_print(const struct reading *reading, const struct coverage *coverage, unsigned kinds)
{
	describe_holes(reading, coverage, kinds, print_warning);
}

json_t *holes_json(const struct reading *reading, const struct coverage *coverage, unsigned kinds)
{
	json_t *list = json_array();

	for (size_t i = 0; i < coverage->hole_count; i++) {
		const struct found_hole *found = &coverage->holes[i];

		if (!(kinds & KNOWLEDGE_BIT(found->kind)))
			continue;
		// clang-format off
		list = array_with(list, json_pack("{s:s, s:s, s:o, s:b, s:o, s:o, s:o}",
			"kind", knowledge_name(found->kind),
			"cause", hole_cause_name(found->hole.cause),
			"cpu", found->cpu >= 0 ? json_integer(found->cpu) : json_null(),
			"dropped_cpu", found->cpu == HOLE_OTHER_CPU,
			"pid", found->hole.pid ? json_integer(found->hole.pid) : json_null(),
			"from", time_json(reading, found->hole.span.from),
			"until", time_json(reading, found->hole.span.until)));
		// clang-format on
	}
	return list;
}

struct view {
	struct coverage coverage;
	struct time_span any, common;
	enum knowledge kind;
};

static void view_done(struct view *view)
{
	coverage_done(&view->coverage);
}

static struct view view_of(const struct reading *reading, enum knowledge kind, bool shares)
{
	struct view view = {.kind = kind};
	struct query query = reading->query;

	if (shares)
		query.from = MAX(query.from, coverage_of_shares(&reading->query).from);
	reader_coverage(reading->reader, &query, kind, &view.coverage);
	view.any = view.coverage.of[kind].any;
	view.common = view.coverage.of[kind].common;
	return view;
}

static const char *view_text(const struct reading *reading, const struct view *view, char out[static 256])
{
	const struct recording *recording = reading->recording;
	const char *name = knowledge_name(view->kind), *any = SPAN_TEXT(recording, view->any);

	if (view->coverage.of[view->kind].undated)
		snprintf(out, 256, "%s: of no known time", name);
	else if (view->common.from > view->any.from + span_length(view->any) / 100)
		snprintf(out, 256, "%s: %s; on every CPU from %s", name, any,
			 TEXT_DURATION(recording_time(recording, view->common.from)));
	else
		snprintf(out, 256, "%s: %s", name, any);
	return out;
}

void coverage_view_print(const struct reading *reading, enum knowledge kind)
{
	CLEANUP(view_done) struct view view = view_of(reading, kind, false);
	char text[256];

	terminal_line("%s", view_text(reading, &view, text));
	holes_print(reading, &view.coverage, KNOWLEDGE_ALL);
}

void coverage_view_print_shares(const struct reading *reading)
{
	CLEANUP(view_done) struct view view = view_of(reading, KNOWLEDGE_SAMPLES, true);

	holes_print(reading, &view.coverage, KNOWLEDGE_ALL);
}

static json_t *add_json(const struct reading *reading, enum knowledge kind, bool shares, json_t *object)
{
	CLEANUP(view_done) struct view view = view_of(reading, kind, shares);

	return object_with(object, json_pack("{s:o, s:o, s:o}", "span", span_json(reading, view.any),
					     "common_span", span_json(reading, view.common), "holes",
					     holes_json(reading, &view.coverage, KNOWLEDGE_ALL)));
}

json_t *coverage_view_add_json(const struct reading *reading, enum knowledge kind, json_t *object)
{
	return add_json(reading, kind, false, object);
}

json_t *coverage_view_add_shares_json(const struct reading *reading, json_t *object)
{
	return add_json(reading, KNOWLEDGE_SAMPLES, true, object);
}

void coverage_view_note(const struct reading *reading, enum knowledge kind, bool shares)
{
	CLEANUP(view_done) struct view view = view_of(reading, kind, shares);
	bool wanted = isatty(STDERR_FILENO);
	char text[256];

	for (size_t i = 0; i < view.coverage.hole_count; i++)
		wanted = wanted || hole_is_loss(view.coverage.holes[i].hole.cause);
	/* Damage has its own report. */
	if (!wanted || reading->recording->damage_count || output_failed())
		return;
	cli_warn("%s", view_text(reading, &view, text));
	describe_holes(reading, &view.coverage, KNOWLEDGE_ALL, cli_warn);
}
