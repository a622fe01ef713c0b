/* `lookback timeline`: who ran where, and the interrupts. */
#include <inttypes.h>

#include "client/commands/findings.h"
#include "client/commands/json.h"
#include "client/commands/timeline/chart.h"
#include "client/tty/output.h"
#include "client/tty/terminal.h"
#include "common/base/text.h"

enum { LETTERS_PER_CHART = 10, SOURCES_SHOWN = 10, GAP_LINES = 5, NAME_COLUMNS = 24 };

#define KINDS_SHOWN                                                                                          \
	(KNOWLEDGE_BIT(KNOWLEDGE_TRACE) | KNOWLEDGE_BIT(KNOWLEDGE_SWITCHES) | KNOWLEDGE_BIT(KNOWLEDGE_NAMES))
#define DURATION(nanoseconds) TEXT_DURATION((int64_t)(nanoseconds))

static int cpu_number(const struct timeline *timeline, size_t index)
{
	return timeline->query->recording->cpus[index].info->cpu;
}

static struct task_name name_at(const struct timeline *timeline, struct task_id task, uint64_t time)
{
	struct task_name name;

	task_name_at(timeline->query->recording, task, time, &name);
	return name;
}

static bool is_idle(const struct timeline_task *task)
{
	return task->longest.name.task.tid == 0;
}

/* The busiest in the trace get one too, since they may count for little in the seconds before. */
static void give_letters(struct timeline *timeline)
{
	uint64_t most[LETTERS_PER_CHART] = {0};
	size_t for_time = 0, for_trace = 0;
	char next = 'A';

	for (size_t i = 0; i < timeline->task_count; i++) {
		uint64_t time = is_idle(&timeline->tasks[i]) ? 0 : timeline->tasks[i].traced_time;

		for (size_t rank = 0; rank < LETTERS_PER_CHART; rank++) {
			uint64_t lesser = MIN(most[rank], time);

			most[rank] = MAX(most[rank], time);
			time = lesser;
		}
	}
	for (size_t i = 0; i < timeline->task_count; i++) {
		struct timeline_task *task = &timeline->tasks[i];

		if (!is_idle(task) && (for_time++ < LETTERS_PER_CHART ||
				       (task->traced_time >= MAX(most[LETTERS_PER_CHART - 1], 1) &&
					for_trace++ < LETTERS_PER_CHART)))
			task->letter = next++;
	}
}

static void print_cpu(const struct timeline *timeline, size_t index)
{
	const struct timeline_cpu *cpu = &timeline->cpus[index];
	char busy[32] = "", gap_text[32] = "no gaps", trace[160] = "";
	size_t gaps;

	summary_gaps_of(&timeline->summary, cpu_number(timeline, index), &gaps);
	if (cpu->known)
		snprintf(busy, sizeof(busy), ", %.0f%% busy", 100 * (double)cpu->busy / (double)cpu->known);
	if (gaps)
		snprintf(gap_text, sizeof(gap_text), "%zu gap%s", gaps, plural(gaps));
	if (recording_has_trace(timeline->query->recording))
		snprintf(trace, sizeof(trace), "; trace: %s, %s",
			 SPAN_TEXT(timeline->query->recording, cpu->traced), gap_text);
	terminal_line("cpu%-4d switches: %s%s%s", cpu_number(timeline, index),
		      SPAN_TEXT(timeline->query->recording, cpu->switched), busy, trace);
}

/* The column for the trace is left out where there is none. */
static void print_task_row(const struct timeline *timeline, enum style style, char mark,
			   const char *const cells[static 5])
{
	bool traced = timeline->traced.from;

	terminal_line("%s%c %s %8s%*s %6s  %s%s", terminal_style(style), mark, PADDED(cells[0], NAME_COLUMNS),
		      cells[1], traced ? 10 : 0, traced ? cells[2] : "", cells[3], cells[4],
		      terminal_style(STYLE_PLAIN));
}

static void print_task(const struct timeline *timeline, const struct timeline_task *task)
{
	const struct timeline_run *longest = &task->longest;
	const struct task_name name = longest->name;
	char title[sizeof(name.text) + 32], runs[24], where[96 + TASK_TAG_MAX];

	if (task->threads > 1)
		snprintf(title, sizeof(title), "%s x%" PRIu64, TEXT(name.comm), task->threads);
	else
		snprintf(title, sizeof(title), "%s", is_idle(task) ? "idle" : name.text);
	snprintf(runs, sizeof(runs), "%" PRIu64, task->runs);
	snprintf(where, sizeof(where), "%s at %s, cpu%d%s", DURATION(span_length(longest->span)),
		 TEXT_DURATION(recording_time(timeline->query->recording, longest->span.from)),
		 cpu_number(timeline, longest->cpu_index), TASK_TAG(&name));
	print_task_row(timeline, STYLE_PLAIN, task->letter ?: '.',
		       (const char *[]){title, DURATION(task->time),
					task->traced_time ? DURATION(task->traced_time) : "-", runs, where});
}

static void print_tasks(const struct timeline *timeline)
{
	struct timeline_task rest = {0};
	char title[32], runs[24];

	putchar('\n');
	if (!timeline->task_count) {
		terminal_line(timeline->switched.from ? "no task that was asked for is known to have run"
						      : "no switch records say who ran");
		return;
	}
	print_task_row(timeline, STYLE_BOLD, ' ',
		       (const char *[]){"task", "on CPU", "in trace", "runs", "longest"});
	for (const struct timeline_task *t = timeline->tasks; t < timeline->tasks + timeline->task_count;
	     t++) {
		if (t->letter || is_idle(t)) {
			print_task(timeline, t);
			continue;
		}
		rest.time += t->time;
		rest.traced_time += t->traced_time;
		rest.runs += t->runs;
		rest.threads++;
	}
	snprintf(title, sizeof(title), "%" PRIu64 " more", rest.threads);
	snprintf(runs, sizeof(runs), "%" PRIu64, rest.runs);
	if (rest.threads)
		print_task_row(timeline, STYLE_PLAIN, '+',
			       (const char *[]){title, DURATION(rest.time),
						rest.traced_time ? DURATION(rest.traced_time) : "-", runs,
						"-"});
}

static void print_source(const struct timeline *timeline, const struct timeline_source *source)
{
	const struct timeline_interrupt *longest = source->longest;
	struct task_name name = name_at(timeline, longest->task, longest->start);

	terminal_line("%s %8s %6" PRIu64 "  %s%s at %s, cpu%d, %s%s%s",
		      PADDED(longest->name, NAME_COLUMNS + 2), DURATION(source->time), source->count,
		      longest->cut ? ">=" : "", DURATION(longest->duration),
		      TEXT_DURATION(recording_time(timeline->query->recording, longest->start)),
		      cpu_number(timeline, longest->cpu_index), name.text, longest->hit ? " in " : "",
		      longest->hit ? longest->hit->label : "");
}

static const char *why_no_interrupts(const struct timeline *timeline)
{
	const struct query *query = timeline->query;

	if (!recording_has_trace(query->recording))
		return "interrupts show only in a hardware trace";
	if (!timeline->traced.from)
		return "interrupts are not known, since the trace covers none of this time";
	if (query_chooses_tasks(query))
		return "the trace shows no interrupts of the chosen tasks";
	if (query->cpus || query->from || query->until < query->recording->manifest.trigger.time)
		return "the trace shows no interrupts that the filters let through";
	return "the trace shows no interrupts";
}

static void print_sources(const struct timeline *timeline)
{
	putchar('\n');
	if (!timeline->source_count) {
		terminal_line("%s", why_no_interrupts(timeline));
		return;
	}
	terminal_line("%s%s %8s %6s  longest%s", terminal_style(STYLE_BOLD),
		      PADDED("interrupt", NAME_COLUMNS + 2), "time", "count", terminal_style(STYLE_PLAIN));
	for (size_t i = 0; i < MIN(timeline->source_count, (size_t)SOURCES_SHOWN); i++)
		print_source(timeline, &timeline->sources[i]);
	if (timeline->source_count > SOURCES_SHOWN)
		terminal_line("%zu more, which --json lists", timeline->source_count - SOURCES_SHOWN);
}

static int print_text(const struct reading *reading, struct timeline *timeline)
{
	for (size_t i = 0; i < reading->recording->manifest.cpu_count; i++)
		if (query_has_cpu_index(&reading->query, i))
			print_cpu(timeline, i);
	findings_print_scope(reading);

	int r = findings_print(reading, &timeline->summary, KINDS_SHOWN, GAP_LINES);

	give_letters(timeline);
	timeline_print_charts(timeline);
	print_tasks(timeline);
	print_sources(timeline);
	return r;
}

struct run_list {
	const struct reading *reading;
	json_t *runs;
};

static int list_run(void *context, const struct timeline_run *run)
{
	struct run_list *list = context;

	if (run->wanted || run->name.task.tid == TASK_UNKNOWN)
		list->runs =
			array_with(list->runs, json_pack("{s:o, s:o, s:o}", "from",
							 time_json(list->reading, run->span.from), "until",
							 time_json(list->reading, run->span.until), "task",
							 task_details_json(&run->name)));
	return 0;
}

static json_t *interrupt_json(const struct reading *reading, const struct timeline *timeline,
			      const struct timeline_interrupt *interrupt)
{
	struct task_name name = name_at(timeline, interrupt->task, interrupt->start);

	// clang-format off
	return json_pack("{s:o, s:I, s:b, s:o, s:o, s:o}",
		"start", time_json(reading, interrupt->start),
		"duration", (json_int_t)interrupt->duration,
		"cut", interrupt->cut,
		"name", text_json(interrupt->name),
		"task", task_details_json(&name),
		"function", text_json(interrupt->hit ? interrupt->hit->label : NULL));
	// clang-format on
}

static json_t *cpu_json(const struct reading *reading, const struct timeline *timeline, size_t index)
{
	const struct timeline_cpu *cpu = &timeline->cpus[index];
	struct run_list list = {reading, json_array()};
	json_t *interrupts = json_array();

	timeline_visit_runs(timeline, index, list_run, &list);
	for (size_t i = cpu->first_interrupt; i < cpu->first_interrupt + cpu->interrupt_count; i++)
		interrupts =
			array_with(interrupts, interrupt_json(reading, timeline, &timeline->interrupts[i]));
	return json_pack("{s:i, s:o, s:o, s:o, s:o}", "cpu", cpu_number(timeline, index), "switch_window",
			 span_json(reading, cpu->switched), "trace_window", span_json(reading, cpu->traced),
			 "runs", list.runs, "interrupts", interrupts);
}

static json_t *task_sum_json(const struct timeline_task *task)
{
	return json_pack("{s:o, s:I, s:I, s:I}", "task", task_details_json(&task->longest.name), "count",
			 (json_int_t)task->runs, "total", (json_int_t)task->time, "longest",
			 (json_int_t)span_length(task->longest.span));
}

static json_t *source_sum_json(const struct timeline_source *source)
{
	return json_pack("{s:o, s:I, s:I, s:I}", "name", text_json(source->longest->name), "count",
			 (json_int_t)source->count, "total", (json_int_t)source->time, "longest",
			 (json_int_t)source->longest->duration);
}

static int print_json(const struct reading *reading, const struct timeline *timeline)
{
	json_t *tasks = json_array(), *sources = json_array();

	for (size_t i = 0; i < timeline->task_count; i++)
		tasks = array_with(tasks, task_sum_json(&timeline->tasks[i]));
	for (size_t i = 0; i < timeline->source_count; i++)
		sources = array_with(sources, source_sum_json(&timeline->sources[i]));

	json_auto_t *rest = findings_add_json(reading, &timeline->summary,
					      json_pack("{s:o, s:o}", "tasks", tasks, "interrupts", sources));
	struct json_list cpus = {.key = "cpus"};
	int r = rest ? 0 : -ENOMEM;

	for (size_t i = 0; r >= 0 && i < reading->recording->manifest.cpu_count && !output_failed(); i++)
		if (query_has_cpu_index(&reading->query, i))
			r = json_list_print(&cpus, cpu_json(reading, timeline, i));
	return r < 0 ? r : json_list_finish(&cpus, rest);
}

static int print_timeline(struct reading *reading)
{
	CLEANUP(timeline_done) struct timeline timeline = {0};
	struct query *query = &reading->query;
	bool json = reading->cli->json, by_name = !json && !query_chooses_tasks(query);

	if (query->until == TIME_NEVER)
		query->until = reading->recording->manifest.trigger.time;

	int r = timeline_build(reading->reader, query, TIMELINE_INTERRUPTS | (by_name ? TIMELINE_BY_NAME : 0),
			       &timeline, &reading->error);

	if (r < 0)
		return r;
	summary_narrow(&timeline.summary, timeline.bounds);
	coverage_list_older_holes(query, timeline.bounds, KINDS_SHOWN, &timeline.summary.coverage);
	return json ? print_json(reading, &timeline) : print_text(reading, &timeline);
}

int command_timeline(const struct cli *cli)
{
	return reading_run(cli, print_timeline);
}
