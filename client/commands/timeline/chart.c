/* The timeline as rows of characters, each of which stands for an equal stretch of time. */
#include "client/commands/timeline/chart.h"

#include <assert.h>
#include <ctype.h>

#include "client/tty/terminal.h"
#include "common/base/text.h"

enum { COLUMNS_DEFAULT = 100, COLUMNS_MAX = 200, LABEL_COLUMNS = 8 };

/* What can fill a column. The letters come first. */
enum {
	SLOT_OTHER = 26,
	SLOT_UNWANTED,
	SLOT_UNKNOWN,
	SLOT_IDLE,
	SLOT_SWITCHED,
	SLOT_TRACED,
	SLOT_INTERRUPT,
	SLOT_GAP,
	SLOTS
};

struct chart {
	const struct timeline *timeline;
	struct time_span span;
	size_t columns;
	uint64_t time[COLUMNS_MAX][SLOTS];
};

static uint64_t column_start(const struct chart *chart, size_t column)
{
	return chart->span.from +
	       (uint64_t)((unsigned __int128)span_length(chart->span) * column / chart->columns);
}

static struct time_span column_span(const struct chart *chart, size_t column)
{
	return (struct time_span){column_start(chart, column), column_start(chart, column + 1)};
}

/* What is too short to measure still shows. */
static void fill(struct chart *chart, size_t slot, uint64_t from, uint64_t length)
{
	struct time_span span =
		span_overlap((struct time_span){from, saturating_add(from, MAX(length, 1))}, chart->span);

	if (!span_length(span))
		return;
	assert(span_length(chart->span) > 0);
	for (size_t i = (size_t)((unsigned __int128)(span.from - chart->span.from) * chart->columns /
				 span_length(chart->span));
	     i < chart->columns && column_start(chart, i) < span.until; i++)
		chart->time[i][slot] += span_length(span_overlap(span, column_span(chart, i)));
}

static size_t slot_of(const struct timeline *timeline, const struct timeline_run *run)
{
	if (!task_is_busy(run->name.task))
		return run->name.task.tid ? SLOT_UNKNOWN : SLOT_IDLE;

	const struct timeline_task *task = timeline_task_of(timeline, run);

	if (!task)
		return SLOT_UNWANTED;
	return task->letter ? (size_t)(task->letter - 'A') : SLOT_OTHER;
}

static int fill_run(void *context, const struct timeline_run *run)
{
	struct chart *chart = context;

	fill(chart, slot_of(chart->timeline, run), run->span.from, span_length(run->span));
	return 0;
}

static void fill_cpu(struct chart *chart, size_t index)
{
	const struct timeline *timeline = chart->timeline;
	const struct timeline_cpu *cpu = &timeline->cpus[index];
	size_t gap_count;
	const struct found_gap *gaps = summary_gaps_of(
		&timeline->summary, timeline->query->recording->cpus[index].info->cpu, &gap_count);

	memset(chart->time, 0, sizeof(chart->time));
	timeline_visit_runs(timeline, index, fill_run, chart);
	for (size_t i = cpu->first_interrupt; i < cpu->first_interrupt + cpu->interrupt_count; i++)
		fill(chart, SLOT_INTERRUPT, timeline->interrupts[i].start, timeline->interrupts[i].duration);
	fill(chart, SLOT_SWITCHED, cpu->switched.from, span_length(cpu->switched));
	fill(chart, SLOT_TRACED, cpu->traced.from, span_length(cpu->traced));
	for (size_t i = 0; i < gap_count; i++)
		fill(chart, SLOT_GAP, gaps[i].time, gaps[i].until - gaps[i].time);
}

/* Any task wins over idle, or short bursts would never show. */
static char task_mark(const uint64_t time[static SLOTS], uint64_t length)
{
	size_t best = 0;

	for (size_t slot = 1; slot <= SLOT_OTHER; slot++)
		best = time[slot] > time[best] ? slot : best;
	if (time[SLOT_UNKNOWN] > time[best])
		return '?';
	if (!time[best])
		return time[SLOT_UNWANTED] ? '+' : time[SLOT_IDLE] ? '.' : time[SLOT_SWITCHED] ? '?' : ' ';
	return best == SLOT_OTHER ? '+' : (char)((time[best] > length / 2 ? 'A' : 'a') + best);
}

static char trace_mark(const uint64_t time[static SLOTS], uint64_t length)
{
	if (time[SLOT_GAP])
		return '!';
	if (time[SLOT_INTERRUPT])
		return time[SLOT_INTERRUPT] > length / 2 ? '#' : '|';
	return time[SLOT_TRACED] ? '-' : ' ';
}

static enum style style_of(char mark)
{
	if (isupper(mark))
		return STYLE_BOLD;
	if (mark == '!' || mark == '?')
		return STYLE_BAD;
	return mark == '#' || mark == '|'   ? STYLE_WARNING
	       : mark == '.' || mark == '-' ? STYLE_DIM
					    : STYLE_PLAIN;
}

static void print_row(const struct chart *chart, const char *label,
		      char (*mark_of)(const uint64_t time[static SLOTS], uint64_t length))
{
	enum style style = STYLE_PLAIN;

	printf("%-*s", LABEL_COLUMNS, label);
	for (size_t i = 0; i < chart->columns; i++) {
		char mark = mark_of(chart->time[i], span_length(column_span(chart, i)));

		if (style_of(mark) != style) {
			style = style_of(mark);
			printf("%s%s", terminal_style(STYLE_PLAIN), style ? terminal_style(style) : "");
		}
		putchar(mark);
	}
	puts(terminal_style(STYLE_PLAIN));
}

static void print_axis(const struct chart *chart)
{
	enum { TICK_COLUMNS = 20, END_COLUMNS = 12 };
	const struct query *query = chart->timeline->query;
	int64_t end = recording_time(query->recording, chart->span.until);
	char axis[COLUMNS_MAX + 64];
	int used = 0;

	for (size_t i = 0; i + 2 * END_COLUMNS <= chart->columns; i += TICK_COLUMNS)
		used += snprintf(axis + used, sizeof(axis) - (size_t)used, "%*s|%s", MAX((int)i - used, 0),
				 "", TEXT_DURATION(recording_time(query->recording, column_start(chart, i))));
	snprintf(axis + used, sizeof(axis) - (size_t)used, "%*s|", MAX((int)chart->columns - 1 - used, 0),
		 end ? TEXT_DURATION(end) : "trigger");
	terminal_line("%*s%s", LABEL_COLUMNS, "", axis);
}

static void print_chart(const struct timeline *timeline, const char *title, struct time_span span,
			bool traced)
{
	const struct query *query = timeline->query;
	size_t room = terminal_width() == TERMINAL_UNLIMITED ? COLUMNS_DEFAULT : terminal_room(LABEL_COLUMNS);
	struct chart chart = {timeline, span, MIN(MIN(room, (size_t)COLUMNS_MAX), span_length(span)), {{0}}};
	char label[16];

	if (!chart.columns)
		return;
	putchar('\n');
	terminal_line("%s%s%s; a column is %s", STYLED(STYLE_BOLD, title),
		      TEXT_DURATION((int64_t)(span_length(span) / chart.columns)));
	print_axis(&chart);
	for (size_t i = 0; i < query->recording->manifest.cpu_count; i++) {
		if (!query_has_cpu_index(query, i))
			continue;
		fill_cpu(&chart, i);
		snprintf(label, sizeof(label), "cpu%d", query->recording->cpus[i].info->cpu);
		print_row(&chart, label, task_mark);
		if (traced)
			print_row(&chart, "  trace", trace_mark);
	}
}

static void print_legend(const char *text)
{
	terminal_line("%s%s%s", STYLED(STYLE_DIM, text));
}

void timeline_print_charts(const struct timeline *timeline)
{
	struct time_span switched = timeline->switched, traced = timeline->traced;

	if (switched.from && (!traced.from || switched.from < traced.from))
		print_chart(timeline, "from the switch records", switched, false);
	if (traced.from)
		print_chart(timeline, "in the trace",
			    (struct time_span){traced.from, MAX(traced.until, switched.until)}, true);
	if (switched.from)
		print_legend("A most of the column, a less of it, + other tasks, . idle, ? not recorded");
	if (traced.from)
		print_legend("- traced, | interrupts, # mostly interrupts, ! gap");
}
