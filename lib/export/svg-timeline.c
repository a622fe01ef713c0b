/* A row for each CPU: its tasks, and below them its window with the interrupts and gaps. */
#include "common/base/text.h"
#include "lib/export/export.h"
#include "lib/export/svg-canvas.h"

enum {
	LEFT = MARGIN + 64,
	WIDTH = PAGE_WIDTH - MARGIN - LEFT,
	TASKS_HEIGHT = 20,
	WINDOW_HEIGHT = 10,
	INTERRUPT_HEIGHT_MIN = 3,
	ROW_HEIGHT = TASKS_HEIGHT + WINDOW_HEIGHT + 9,
	TICKS_MAX = 12,
	SLIVER = 3, /* pixels */
	/* An idle CPU's ring lasts far longer than a busy one's, and would squeeze it into a corner. */
	WINDOW_RATIO_MAX = 4,
	/* With more CPUs than this, more than a pixel is merged, which bounds the size of the file. */
	FINE_CPUS = 8,
};

struct axis {
	struct time_span span;
	bool cut;       /* some window begins before it */
	uint64_t grain; /* shorter stretches are merged */
};

/* Neighbouring stretches that are drawn as one, in the colour of the longest. */
struct group {
	struct time_span span;
	const struct stretch *longest;
	uint64_t longest_time, time;
	size_t count;
};

static struct axis find_axis(const struct activity *activity)
{
	uint64_t trigger = activity->job->query->recording->manifest.trigger.time;
	uint64_t first = activity->span.from, end = activity->span.until, last_start = 0;

	for (size_t i = 0; i < activity->cpu_count; i++)
		if (activity->cpus[i].window.from < trigger)
			last_start = MAX(last_start, activity->cpus[i].window.from);

	uint64_t shortest = MIN(end - last_start, UINT64_MAX / WINDOW_RATIO_MAX);
	uint64_t from = activity->job->whole_window
				? first
				: MAX(first, saturating_sub(end, WINDOW_RATIO_MAX * shortest));
	uint64_t pixels = (activity->cpu_count + FINE_CPUS - 1) / FINE_CPUS;

	if (from >= end)
		return (struct axis){0};
	return (struct axis){{from, end}, from > first, (end - from) / WIDTH * MIN(pixels, (uint64_t)16) + 1};
}

static double x_of(const struct axis *axis, uint64_t time)
{
	return LEFT + (double)saturating_sub(time, axis->span.from) * WIDTH /
			      (double)(axis->span.until - axis->span.from);
}

static struct box box_of(const struct axis *axis, struct time_span span, int y, int height)
{
	double x = x_of(axis, span.from);

	return (struct box){x, MAX(x_of(axis, span.until) - x, 1.0), y, height};
}

static void draw_group(struct canvas *canvas, const struct activity *activity, const struct axis *axis,
		       enum strip_kind kind, const struct group *group)
{
	if (!group->count)
		return;

	bool idle = kind == STRIP_TASKS && group->longest->task.tid == 0;
	const char *style = idle                 ? "idle"
			    : kind == STRIP_GAPS ? "gap"
						 : canvas_style(canvas, group->longest->name);
	struct box box = box_of(axis, group->span, canvas->y, TASKS_HEIGHT);
	const char *at = TEXT_DURATION(recording_time(activity->job->query->recording, group->span.from));
	char text[STRETCH_TEXT_MAX];

	if (kind != STRIP_TASKS)
		box = box_of(axis, group->span, canvas->y + TASKS_HEIGHT + 1, WINDOW_HEIGHT);
	/* Thousands of short interrupts, each a pixel wide, must not look like a CPU that did nothing else.
	 */
	if (kind == STRIP_INTERRUPTS) {
		double share = (double)group->time / (double)MAX(span_length(group->span), axis->grain);

		box.height = MAX((int)(share * WINDOW_HEIGHT + 0.5), INTERRUPT_HEIGHT_MIN);
		box.y += WINDOW_HEIGHT - box.height;
	}
	stretch_text(group->longest, text);
	if (group->count == 1)
		canvas_box(canvas, box, style, "%s: %s at %s", text, TEXT_DURATION(group->time), at);
	else
		canvas_box(canvas, box, style, "%zu merged: %s at %s; longest: %s", group->count,
			   TEXT_DURATION(group->time), at, text);
}

static void draw_strip(struct canvas *canvas, const struct activity *activity, const struct axis *axis,
		       const struct cpu_activity *cpu, enum strip_kind kind)
{
	struct group group = {0};

	for (size_t i = 0; i < cpu->strips[kind].count; i++) {
		const struct stretch *stretch = &cpu->strips[kind].stretches[i];
		uint64_t time = stretch->span.until - stretch->span.from;

		if (stretch->span.until < axis->span.from)
			continue;
		if (!group.count || time >= axis->grain ||
		    stretch->span.from - group.span.from >= axis->grain) {
			draw_group(canvas, activity, axis, kind, &group);
			group = (struct group){.span = stretch->span, .longest = stretch};
		}
		if (time > group.longest_time) {
			group.longest = stretch;
			group.longest_time = time;
		}
		group.span.until = stretch->span.until;
		group.time += time;
		group.count++;
	}
	draw_group(canvas, activity, axis, kind, &group);
}

/* One label serves for as long as other tasks take only slivers from its task. */
static void draw_labels(struct canvas *canvas, const struct axis *axis, const struct strip *strip)
{
	char text[STRETCH_TEXT_MAX];

	for (size_t first = 0, last = 0; first < strip->count; first = ++last) {
		const struct stretch *stretch = &strip->stretches[first];
		struct time_span span = stretch->span;

		if (span_length(span) < axis->grain)
			continue;
		for (size_t i = first + 1;
		     i < strip->count && strip->stretches[i].span.from - span.until < SLIVER * axis->grain;
		     i++) {
			if (strip->stretches[i].task.tid == stretch->task.tid &&
			    strip->stretches[i].name == stretch->name) {
				span.until = strip->stretches[i].span.until;
				last = i;
			}
		}
		canvas_label(canvas, box_of(axis, span, canvas->y, TASKS_HEIGHT),
			     stretch_text(stretch, text));
	}
}

struct drawing {
	struct canvas *canvas;
	const struct activity *activity;
	const struct axis *axis;
};

static void draw_cpu(void *context, const struct cpu_activity *cpu)
{
	const struct drawing *drawing = context;
	struct canvas *canvas = drawing->canvas;
	const struct activity *activity = drawing->activity;
	const struct axis *axis = drawing->axis;
	const struct export_job *job = activity->job;
	const char *covered = export_is_sampled(job) ? "sampled" : "traced";
	int y = canvas->y + TASKS_HEIGHT + 1;
	char name[32];

	snprintf(name, sizeof(name), "cpu%d", cpu->cpu);
	canvas_text(canvas, MARGIN, canvas->y + 14, NULL, name);
	canvas_box(canvas, (struct box){LEFT, WIDTH, y, WINDOW_HEIGHT}, "none", "%s: not %s", name, covered);
	if (cpu->switches_from > axis->span.from)
		canvas_box(canvas,
			   box_of(axis, (struct time_span){axis->span.from, cpu->switches_from}, canvas->y,
				  TASKS_HEIGHT),
			   "none", "%s: no switch records", name);
	if (cpu->window.until > axis->span.from) {
		canvas_text(canvas, MARGIN, y + 9, "dim",
			    TEXT_DURATION(cpu->window.until - cpu->window.from));
		canvas_box(canvas, box_of(axis, cpu->window, y, WINDOW_HEIGHT), "window",
			   "%s: %s from %s to %s", name, covered,
			   TEXT_DURATION(recording_time(job->query->recording, cpu->window.from)),
			   TEXT_DURATION(recording_time(job->query->recording, cpu->window.until)));
	}
	for (enum strip_kind kind = 0; kind < STRIP_KINDS; kind++)
		draw_strip(canvas, activity, axis, cpu, kind);
	draw_labels(canvas, axis, &cpu->strips[STRIP_TASKS]);
	canvas->y += ROW_HEIGHT;
}

/* At multiples of 1, 2 or 5 times a power of ten from the trigger. */
static void draw_ticks(struct canvas *canvas, const struct axis *axis, uint64_t trigger, int bottom)
{
	uint64_t step = 1, length = axis->span.until - axis->span.from;

	for (unsigned i = 0; length / step > TICKS_MAX; i++)
		step = i % 3 == 1 ? step / 2 * 5 : step * 2;

	uint64_t offset = trigger >= axis->span.from ? (trigger - axis->span.from) % step
						     : step - (axis->span.from - trigger) % step;

	for (; offset <= length; offset = saturating_add(offset, step)) {
		uint64_t time = axis->span.from + offset;
		double x = x_of(axis, time);

		canvas_rule(canvas, x, canvas->y, bottom, "grid");
		if (x < PAGE_WIDTH - MARGIN - 8 || time == trigger)
			canvas_text(canvas, x, bottom + 12, "dim mid",
				    time == trigger ? "0" : TEXT_DURATION((int64_t)(time - trigger)));
		if (offset == UINT64_MAX)
			break;
	}
}

int svg_timeline(struct canvas *canvas, const struct activity *activity)
{
	uint64_t trigger = activity->job->query->recording->manifest.trigger.time;
	bool samples = export_is_sampled(activity->job);
	const struct legend_entry legend[] = {{"i", "interrupt"},
					      {"gap", "gap"},
					      {"window", samples ? "sampled" : "traced"},
					      {"none", "not covered"},
					      {0}};
	struct axis axis = find_axis(activity);
	char remark[128];

	snprintf(remark, sizeof(remark), "who ran where%s",
		 axis.cut ? "; the longest windows begin further left" : "");
	canvas_heading(canvas, "Timeline", remark, samples ? legend + 2 : legend);
	if (!axis.span.until) {
		canvas_line(canvas, "dim", "No CPU is covered.");
		return 0;
	}
	canvas->y += 12;

	int top = canvas->y, bottom = top + (int)activity->cpu_count * ROW_HEIGHT - 4;

	draw_ticks(canvas, &axis, trigger, bottom);

	int r = activity_visit(activity, draw_cpu, &(struct drawing){canvas, activity, &axis});

	if (trigger >= axis.span.from && trigger <= axis.span.until) {
		canvas_rule(canvas, x_of(&axis, trigger), top - 12, bottom, "trigger");
		canvas_text(canvas, x_of(&axis, trigger) - 4, top - 4, "mark", "trigger");
	}
	canvas->y = bottom + 14;
	return r;
}
