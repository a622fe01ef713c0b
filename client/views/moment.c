#include "client/views/moment.h"

#include "client/views/call-view.h"

static bool is_recorder(const struct recording *recording, struct task_id task)
{
	return task.pid > 0 && task.pid == recording->manifest.recorder.pid;
}

static void find_sample(const struct view *view, const struct recording_cpu *cpu, uint64_t time,
			struct sighting *sighting)
{
	size_t count = cpu->sample_count;

	while (count && cpu->samples[count - 1].origin.time > time)
		count--;
	if (count) {
		sighting->sample = &cpu->samples[count - 1];
		view_wants_sample(view, sighting->sample, &sighting->sampled_task);
	}
}

static void find_displaced(const struct view *view, const struct recording_cpu *cpu, size_t change,
			   struct moment *moment)
{
	const struct task_switch *run = cpu->switches + change;

	for (; run > cpu->switches && (!run->task.tid || is_recorder(view->recording, run->task)); run--)
		moment->idle_between |= !run->task.tid;
	if (run->task.tid <= 0 || is_recorder(view->recording, run->task) ||
	    run + 1 == cpu->switches + cpu->switch_count)
		return;

	moment->ran = (struct time_span){run->in_time, run[1].out_time};
	task_name_at(view->recording, run->task, moment->ran.until, &moment->before.task);
	find_sample(view, cpu, moment->ran.until, &moment->before);
	if (moment->before.sampled_task.task.tid != run->task.tid)
		moment->before.sample = NULL;
}

static void find_task(const struct survey *survey, size_t index, struct moment *moment)
{
	const struct recording *recording = survey->view->recording;
	const struct recording_cpu *cpu = &recording->cpus[index];
	const struct trace_position *position = &survey->positions[index];
	uint64_t trigger = recording->manifest.trigger.time;
	size_t change = recording_switch_at(cpu, trigger);
	struct task_id switched_to = view_switched_task(survey->view, cpu, change);
	struct task_id task = position->state == POSITION_INSIDE ? position->task : switched_to;

	moment->since = task.tid == cpu->switches[change].task.tid ? cpu->switches[change].in_time : 0;
	task_name_at(recording, task, trigger, &moment->now.task);
	if (position->state != POSITION_UNKNOWN && position->task.tid == task.tid)
		moment->position = position;
	find_sample(survey->view, cpu, trigger, &moment->now);
	moment->recorder = is_recorder(recording, task);
	if (moment->recorder)
		find_displaced(survey->view, cpu, change, moment);
}

static int copy_stack(struct sighting *sighting, const struct thread *thread)
{
	size_t depth = 0;

	for (const struct call *call = thread->top; call; call = call->parent)
		depth++;
	if (ARRAY_RESERVE(sighting->calls, sighting->capacity, depth + 1) < 0)
		return -ENOMEM;
	sighting->depth = depth;
	sighting->callers_unknown = thread->callers_unknown;
	for (const struct call *call = thread->top; call; call = call->parent)
		sighting->calls[--depth] = *call;
	return 0;
}

static int at_trigger(void *context, struct thread *thread, uint64_t address UNUSED)
{
	const struct moments *moments = context;
	struct sighting *now = &moments->cpus[view_cpu_index(moments->view, thread->cpu)].now;

	return thread->name.task.tid == now->task.task.tid ? copy_stack(now, thread) : 0;
}

static int after_run(void *context, struct thread *thread, struct time_span span)
{
	const struct moments *moments = context;
	size_t index = view_cpu_index(moments->view, thread->cpu);
	struct moment *moment = &moments->cpus[index];

	/* Trace time lags the switch records, so the two runs need only overlap. */
	if (thread->name.task.tid != moment->before.task.task.tid || span.from >= moment->ran.until ||
	    span.until < moment->ran.from ||
	    calls_totals(moments->calls, index)->window.until < moment->ran.until)
		return 0;
	return copy_stack(&moment->before, thread);
}

int moments_find(const struct survey *survey, struct moments *moments)
{
	struct view *view = survey->view;
	size_t count = view->recording->manifest.cpu_count;
	const struct call_visitor visitor = {.context = moments, .run = after_run, .moment = at_trigger};

	*moments = (struct moments){.view = view, .cpus = calloc(count + 1, sizeof(*moments->cpus))};
	if (!moments->cpus)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		find_task(survey, i, &moments->cpus[i]);
	if (!view_has_trace(view))
		return 0;

	int r = call_view_open(view, &moments->calls);

	return r < 0 ? r : calls_replay(moments->calls, &visitor, &view->error);
}

void moments_done(struct moments *moments)
{
	for (size_t i = 0; moments->cpus && i < moments->view->recording->manifest.cpu_count; i++) {
		free(moments->cpus[i].now.calls);
		free(moments->cpus[i].before.calls);
	}
	free(moments->cpus);
	calls_free(moments->calls);
}
