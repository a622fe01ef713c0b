#include "lib/export/activity.h"

#include "common/base/text.h"
#include "lib/export/other-tasks.h"

/* Keeps what lies within the bounds and after the strip's last stretch. */
static int append(struct strip *strip, struct stretch stretch, struct time_span bounds)
{
	if (strip->count)
		bounds.from = strip->stretches[strip->count - 1].span.until;
	stretch.span = span_overlap(stretch.span, bounds);
	if (stretch.span.from > stretch.span.until || !bounds.until)
		return 0;
	if (!stretch.name || ARRAY_RESERVE(strip->stretches, strip->capacity, strip->count + 1) < 0)
		return -ENOMEM;
	strip->stretches[strip->count++] = stretch;
	return 0;
}

struct task_strip {
	const struct activity *activity;
	struct strip *strip;
};

static int add_run(void *context, const struct timeline_run *run)
{
	const struct task_strip *tasks = context;
	const struct activity *activity = tasks->activity;

	if (!run->wanted || run->name.task.tid == TASK_UNKNOWN)
		return 0;
	return append(tasks->strip,
		      (struct stretch){run->span, names_thread(activity->names, &run->name), run->name.task},
		      activity->span);
}

/* A nested interrupt is no part of the outer one's duration, and here becomes a part of its stretch. */
static int add_interrupts(const struct activity *activity, const struct timeline_cpu *source,
			  struct strip *strip)
{
	for (size_t i = 0; i < source->interrupt_count;) {
		const struct timeline_interrupt *all =
			activity->timeline.interrupts + source->first_interrupt;
		struct stretch stretch = {.span = {all[i].start, all[i].start},
					  .name = names_text(activity->names, NAME_INTERRUPT, all[i].name)};

		do
			stretch.span.until += all[i++].duration;
		while (i < source->interrupt_count && all[i].start < stretch.span.until);
		if (append(strip, stretch, source->traced) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Processes share mappings after a fork, so it is the task on the CPU that tells whose the gap is. */
static bool is_of_other_task(const struct export_job *job, const struct found_gap *found)
{
	const struct recording_cpu *cpu =
		&job->query->recording->cpus[recording_cpu_index(job->query->recording, found->cpu)];
	size_t at = recording_switch_at(cpu, found->time);
	struct task_name name;

	if (!query_chooses_tasks(job->query) || !found->gap.mapping ||
	    found->gap.mapping->map->pid == KERNEL_PID)
		return false;
	task_name_at(job->query->recording, cpu->switches[at].task, found->time, &name);
	return !query_has_task(job->query, &name) ||
	       (at + 1 < cpu->switch_count && cpu->switches[at + 1].out_time <= found->time);
}

static int add_gaps(const struct activity *activity, struct cpu_activity *cpu)
{
	size_t count;
	const struct found_gap *gaps = summary_gaps_of(&activity->timeline.summary, cpu->cpu, &count);
	char detail[LABEL_MAX / 2], text[LABEL_MAX];

	for (size_t i = 0; i < count; i++) {
		const struct found_gap *found = &gaps[i];
		const struct gap gap = is_of_other_task(activity->job, found)
					       ? (struct gap){.cause = found->gap.cause}
					       : found->gap;

		snprintf(text, sizeof(text), "gap: %s: %s", gap_cause_name(gap.cause),
			 gap_describe(&gap, detail, sizeof(detail)));
		if (append(&cpu->strips[STRIP_GAPS],
			   (struct stretch){.span = {found->time, found->until},
					    .name = names_text(activity->names, NAME_NOTE, TEXT(text))},
			   cpu->window) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* A trace shows its own as gaps. */
static int add_holes(const struct activity *activity, size_t index, struct cpu_activity *cpu)
{
	const struct track *track = &activity->job->query->recording->cpus[index].tracks[KNOWLEDGE_SAMPLES];
	char text[LABEL_MAX];
	int r = 0;

	for (size_t i = 0; i < track->hole_count && r >= 0; i++) {
		const struct hole *hole = &track->holes[i];

		snprintf(text, sizeof(text), "missing: %s: %s", hole_cause_name(hole->cause),
			 hole_cause_text(hole->cause));
		r = append(&cpu->strips[STRIP_GAPS],
			   (struct stretch){.span = hole->span,
					    .name = names_text(activity->names, NAME_NOTE, text)},
			   cpu->window);
	}
	return r;
}

static struct time_span find_window(const struct activity *activity, size_t index)
{
	if (!export_is_sampled(activity->job))
		return activity->timeline.cpus[index].traced;

	struct time_span window = summary_window(&activity->timeline.summary, index, KNOWLEDGE_SAMPLES);

	window = span_overlap(window, activity->timeline.bounds);
	return span_length(window) ? window : (struct time_span){0};
}

static int add_strips(const struct activity *activity, struct cpu_activity *cpu)
{
	size_t index = recording_cpu_index(activity->job->query->recording, cpu->cpu);
	const struct timeline_cpu *source = &activity->timeline.cpus[index];
	int r = timeline_visit_runs(&activity->timeline, index, add_run,
				    &(struct task_strip){activity, &cpu->strips[STRIP_TASKS]});

	cpu->switches_from = source->switched.from ?: activity->span.until;
	if (r < 0 || export_is_sampled(activity->job))
		return r < 0 ? r : add_holes(activity, index, cpu);
	r = add_interrupts(activity, source, &cpu->strips[STRIP_INTERRUPTS]);
	return r < 0 ? r : add_gaps(activity, cpu);
}

int activity_collect(const struct export_job *job, struct names *names, struct activity *activity)
{
	const struct manifest *manifest = &job->query->recording->manifest;
	uint64_t anchor = MIN(MAX(manifest->trigger.time, job->query->from), job->query->until);
	unsigned flags = TIMELINE_BY_NAME | (export_is_sampled(job) ? 0 : TIMELINE_INTERRUPTS);

	*activity = (struct activity){job, names, .span = {anchor, anchor},
				      .cpus = calloc(manifest->cpu_count + 1, sizeof(*activity->cpus))};

	int r = activity->cpus ? manifest_to_pass_on(job->query, &activity->manifest, job->error) : -ENOMEM;

	if (r >= 0)
		r = timeline_build(job->reader, job->query, flags, &activity->timeline, job->error);
	for (size_t i = 0; r >= 0 && i < manifest->cpu_count; i++) {
		if (!query_has_cpu_index(job->query, i))
			continue;

		struct time_span window = find_window(activity, i);

		activity->cpus[activity->cpu_count++] =
			(struct cpu_activity){manifest->cpus[i].cpu, .window = window};
		if (window.until)
			activity->span = (struct time_span){MIN(activity->span.from, window.from),
							    MAX(activity->span.until, window.until)};
	}
	return r;
}

int activity_visit(const struct activity *activity,
		   void (*visit)(void *context, const struct cpu_activity *cpu), void *context)
{
	int r = 0;

	for (size_t i = 0; r >= 0 && i < activity->cpu_count; i++) {
		struct cpu_activity cpu = activity->cpus[i];

		r = add_strips(activity, &cpu);
		if (r >= 0)
			visit(context, &cpu);
		for (enum strip_kind kind = 0; kind < STRIP_KINDS; kind++)
			free(cpu.strips[kind].stretches);
	}
	return r;
}

void activity_done(struct activity *activity)
{
	free(activity->cpus);
	timeline_done(&activity->timeline);
	manifest_done(&activity->manifest);
}

const char *stretch_text(const struct stretch *stretch, char out[static STRETCH_TEXT_MAX])
{
	if (stretch->task.tid > 0)
		snprintf(out, STRETCH_TEXT_MAX, "%.*s/%d%s", (int)names_comm_length(stretch->name),
			 stretch->name->text, stretch->task.tid,
			 stretch->name->is_recorder ? RECORDER_MARK : "");
	else
		text_escape(out, STRETCH_TEXT_MAX, stretch->name->text);
	return out;
}
