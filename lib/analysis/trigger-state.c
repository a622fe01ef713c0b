#include "lib/analysis/trigger-state.h"

#include "lib/analysis/call-view.h"

static bool is_recorder(const struct recording *recording, struct task_id task)
{
	return task.pid > 0 && task.pid == recording->manifest.recorder.pid;
}

static void find_sample(const struct reading *reading, const struct recording_cpu *cpu, uint64_t time,
			struct sighting *sighting)
{
	size_t count = cpu->sample_count;

	while (count && cpu->samples[count - 1].origin.time > time)
		count--;
	if (count) {
		sighting->sample = &cpu->samples[count - 1];
		query_has_sample(&reading->query, sighting->sample, &sighting->sampled_task);
	}
}

static void find_displaced(const struct reading *reading, const struct recording_cpu *cpu,
			   struct moment *moment)
{
	const struct task_switch *run =
		cpu->switches + recording_switch_at(cpu, reading->recording->manifest.trigger.time);

	for (; run > cpu->switches && (!run->task.tid || is_recorder(reading->recording, run->task)); run--)
		moment->idle_between |= !run->task.tid;
	if (run->task.tid <= 0 || is_recorder(reading->recording, run->task) ||
	    run + 1 == cpu->switches + cpu->switch_count)
		return;

	moment->ran = (struct time_span){run->in_time, run[1].out_time};
	task_name_at(reading->recording, run->task, moment->ran.until, &moment->before.task);
	find_sample(reading, cpu, moment->ran.until, &moment->before);
	if (moment->before.sampled_task.task.tid != run->task.tid)
		moment->before.sample = NULL;
}

uint64_t moment_sampled_since(const struct reading *reading, size_t cpu_index)
{
	const struct recording_cpu *cpu = &reading->recording->cpus[cpu_index];
	uint64_t trigger = reading->recording->manifest.trigger.time;
	struct moment moment = {0};

	find_displaced(reading, cpu, &moment);
	return moment.ran.until ? MIN(moment.ran.until, trigger) : trigger;
}

static void find_task(const struct survey *survey, size_t index, struct moment *moment)
{
	const struct recording *recording = survey->reading->recording;
	const struct recording_cpu *cpu = &recording->cpus[index];
	const struct trace_position *position = &survey->positions[index];
	uint64_t trigger = recording->manifest.trigger.time;
	size_t change = recording_switch_at(cpu, trigger);
	struct task_id switched_to = recording_switched_task(survey->reading->recording, cpu, change);
	struct task_id task = position->state == POSITION_INSIDE ? position->task : switched_to;

	moment->since = task.tid == cpu->switches[change].task.tid ? cpu->switches[change].in_time : 0;
	task_name_at(recording, task, trigger, &moment->now.task);
	if (position->state != POSITION_UNKNOWN && position->task.tid == task.tid)
		moment->position = position;
	find_sample(survey->reading, cpu, trigger, &moment->now);
	moment->recorder = is_recorder(recording, task);
	if (moment->replayed_tid != task.tid)
		moment->now.stack.depth = 0;
	if (!moment->recorder || survey->totals[index].window.until < moment->ran.until)
		moment->before.stack.depth = 0;
	if (!moment->recorder) {
		moment->ran = (struct time_span){0};
		moment->idle_between = false;
	}
}

static int at_trigger(void *context, struct thread *thread, uint64_t address UNUSED)
{
	const struct moments *moments = context;
	struct moment *moment = &moments->cpus[recording_cpu_index(moments->reading->recording, thread->cpu)];

	moment->replayed_tid = thread->name.task.tid;
	return calls_copy_stack(thread, &moment->now.stack);
}

static int after_run(void *context, struct thread *thread, struct time_span span)
{
	const struct moments *moments = context;
	struct moment *moment = &moments->cpus[recording_cpu_index(moments->reading->recording, thread->cpu)];

	/* Trace time lags the switch records, so the two runs need only overlap. */
	if (thread->name.task.tid != moment->before.task.task.tid || span.from >= moment->ran.until ||
	    span.until < moment->ran.from)
		return 0;
	return calls_copy_stack(thread, &moment->before.stack);
}

/* One replay is enough, since a stack's callers can be added to its copy afterwards. */
static int replay(struct reading *reading, const struct flow_visitor *surveyor, struct moments *moments)
{
	const struct manifest *manifest = &reading->recording->manifest;
	const struct call_visitor visitor = {.context = moments, .run = after_run, .moment = at_trigger};
	/* A crash's path names its system call by the handler, which may have returned. */
	enum flow_detail detail = manifest_is_of_crash(manifest) ? DETAIL_CALLS : DETAIL_OUTLINE;
	int r = call_view_open_with(reading, detail, &visitor, surveyor, &moments->calls);

	for (size_t i = 0; i < manifest->cpu_count && r >= 0; i++) {
		surveyor->totals[i] = *calls_totals(moments->calls, i);
		r = calls_add_callers(moments->calls, &moments->cpus[i].now.stack);
		if (r >= 0)
			r = calls_add_callers(moments->calls, &moments->cpus[i].before.stack);
	}
	return r;
}

int moments_find(struct reading *reading, struct survey *survey, struct moments *moments)
{
	const struct recording *recording = reading->recording;
	size_t count = recording->manifest.cpu_count;
	struct flow_visitor surveyor;

	*moments = (struct moments){.reading = reading, .cpus = calloc(count + 1, sizeof(*moments->cpus))};

	int r = moments->cpus ? survey_begin(reading, survey, &surveyor) : -ENOMEM;

	if (r < 0)
		return r;
	/* For every CPU, since only the trace can tell for sure where the recorder ran. */
	for (size_t i = 0; i < count; i++)
		find_displaced(reading, &recording->cpus[i], &moments->cpus[i]);
	if (recording_has_trace(reading->recording) && (r = replay(reading, &surveyor, moments)) < 0)
		return r;
	survey_end(survey);
	for (size_t i = 0; i < count; i++)
		find_task(survey, i, &moments->cpus[i]);
	return 0;
}

void moments_done(struct moments *moments)
{
	for (size_t i = 0; moments->cpus && i < moments->reading->recording->manifest.cpu_count; i++) {
		free(moments->cpus[i].now.stack.calls);
		free(moments->cpus[i].before.stack.calls);
	}
	free(moments->cpus);
	calls_free(moments->calls);
}
