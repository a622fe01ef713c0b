#include "lib/export/activity.h"

#include "common/base/text.h"
#include "lib/analysis/call-view.h"
#include "lib/export/other-tasks.h"

/* Keeps what lies within the bounds and after the lane's last stretch. */
static int append(struct lane *lane, struct stretch stretch, struct time_span bounds)
{
	if (lane->count)
		bounds.from = lane->stretches[lane->count - 1].span.until;
	stretch.span = span_overlap(stretch.span, bounds);
	if (stretch.span.from > stretch.span.until || !bounds.until)
		return 0;
	if (!stretch.name || ARRAY_RESERVE(lane->stretches, lane->capacity, lane->count + 1) < 0)
		return -ENOMEM;
	lane->stretches[lane->count++] = stretch;
	return 0;
}

static int add_tasks(const struct activity *activity, const struct timeline_cpu *source, struct lane *lane)
{
	for (size_t i = 0; i < source->run_count; i++) {
		const struct timeline_run *run = &activity->timeline.runs[source->first_run + i];

		if (run->wanted && run->task.tid != TASK_UNKNOWN &&
		    append(lane,
			   (struct stretch){run->span, names_thread(activity->names, run->comm), run->task},
			   activity->span) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* A nested interrupt is no part of the outer one's duration, and here becomes a part of its stretch. */
static int add_interrupts(const struct activity *activity, const struct timeline_cpu *source,
			  struct lane *lane)
{
	for (size_t i = 0; i < source->interrupt_count;) {
		const struct timeline_interrupt *all =
			activity->timeline.interrupts + source->first_interrupt;
		struct stretch stretch = {.span = {all[i].start, all[i].start},
					  .name = names_text(activity->names, NAME_INTERRUPT, all[i].name)};

		do
			stretch.span.until += all[i++].duration;
		while (i < source->interrupt_count && all[i].start < stretch.span.until);
		if (append(lane, stretch, source->traced) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Processes share mappings after a fork, so it is the task on the CPU that tells whose the gap is. */
static bool is_of_other_task(const struct reading *reading, const struct found_gap *found)
{
	const struct recording_cpu *cpu =
		&reading->recording->cpus[recording_cpu_index(reading->recording, found->cpu)];
	size_t at = recording_switch_at(cpu, found->time);
	struct task_name name;

	if (!query_chooses_tasks(&reading->query) || !found->gap.mapping ||
	    found->gap.mapping->map->pid == KERNEL_PID)
		return false;
	task_name_at(reading->recording, cpu->switches[at].task, found->time, &name);
	return !query_has_task(&reading->query, &name) ||
	       (at + 1 < cpu->switch_count && cpu->switches[at + 1].out_time <= found->time);
}

static int add_gaps(const struct activity *activity, struct cpu_activity *cpu)
{
	const struct survey *survey = &activity->timeline.survey;
	char detail[LABEL_MAX / 2], text[LABEL_MAX];

	for (size_t i = 0; i < survey->gap_count; i++) {
		const struct found_gap *found = &survey->gaps[i];

		if (found->cpu != cpu->cpu)
			continue;

		const struct gap gap = is_of_other_task(activity->reading, found)
					       ? (struct gap){.cause = found->gap.cause}
					       : found->gap;

		snprintf(text, sizeof(text), "gap: %s: %s", gap_cause_name(gap.cause),
			 gap_describe(&gap, detail, sizeof(detail)));
		if (append(&cpu->lanes[LANE_GAPS],
			   (struct stretch){.span = {found->time, found->until},
					    .name = names_text(activity->names, NAME_NOTE, TEXT(text))},
			   cpu->window) < 0)
			return -ENOMEM;
	}
	return 0;
}

static struct time_span find_window(const struct activity *activity, size_t index)
{
	if (!call_view_is_sampled(activity->reading))
		return activity->timeline.cpus[index].traced;

	struct time_span window = survey_window(&activity->timeline.survey, index, STREAM_SAMPLES);

	window.from = MAX(window.from, activity->reading->query.from);
	return span_length(window) ? window : (struct time_span){0};
}

static int add_lanes(const struct activity *activity, struct cpu_activity *cpu)
{
	const struct timeline_cpu *source =
		&activity->timeline.cpus[recording_cpu_index(activity->reading->recording, cpu->cpu)];
	int r = add_tasks(activity, source, &cpu->lanes[LANE_TASKS]);

	cpu->switches_from = source->switched.from ?: activity->span.until;
	if (r < 0 || call_view_is_sampled(activity->reading))
		return r;
	r = add_interrupts(activity, source, &cpu->lanes[LANE_INTERRUPTS]);
	return r < 0 ? r : add_gaps(activity, cpu);
}

int activity_collect(struct reading *reading, struct names *names, struct activity *activity)
{
	const struct manifest *manifest = &reading->recording->manifest;

	*activity =
		(struct activity){reading, names, .span = {manifest->trigger.time, manifest->trigger.time},
				  .cpus = calloc(manifest->cpu_count + 1, sizeof(*activity->cpus))};

	int r = activity->cpus ? timeline_build(reading, true, TIME_NEVER, &activity->timeline) : -ENOMEM;

	for (size_t i = 0; r >= 0 && i < manifest->cpu_count; i++) {
		if (!query_has_cpu_index(&reading->query, i))
			continue;

		struct time_span window = find_window(activity, i);

		activity->cpus[activity->cpu_count++] =
			(struct cpu_activity){manifest->cpus[i].cpu, .window = window};
		if (window.until)
			activity->span = (struct time_span){MIN(activity->span.from, window.from),
							    MAX(activity->span.until, window.until)};
	}
	for (size_t i = 0; r >= 0 && i < activity->cpu_count; i++)
		r = add_lanes(activity, &activity->cpus[i]);
	return r;
}

void activity_done(struct activity *activity)
{
	for (size_t i = 0; i < activity->cpu_count; i++)
		for (enum lane_kind kind = 0; kind < LANE_KINDS; kind++)
			free(activity->cpus[i].lanes[kind].stretches);
	free(activity->cpus);
	timeline_done(&activity->timeline);
}

const char *stretch_text(const struct stretch *stretch, char out[static STRETCH_TEXT_MAX])
{
	if (stretch->task.tid > 0)
		snprintf(out, STRETCH_TEXT_MAX, "%s/%d", stretch->name->text, stretch->task.tid);
	else
		text_escape(out, STRETCH_TEXT_MAX, stretch->name->text);
	return out;
}
