#include "lib/analysis/trigger-state.h"

struct source_place sighting_source(struct reader *reader, const struct sighting *sighting,
				    const struct call *call)
{
	uint64_t address = call + 1 < sighting->stack.calls + sighting->whole_depth
				   ? call_site_inside(call + 1)
				   : sighting->address;
	uint64_t time =
		MIN(reader->recording->manifest.trigger.time, saturating_sub(sighting->task.span.until, 1));

	if (!address)
		return (struct source_place){0};
	return symbolize_source(reader->symbolizer, sighting->task.task.pid, address, time);
}

static bool is_recorder(const struct recording *recording, struct task_id task)
{
	return task.pid > 0 && task.pid == recording->manifest.recorder.pid;
}

static int find_sample(const struct query *query, const struct recording_cpu *cpu, uint64_t time,
		       struct sighting *sighting)
{
	size_t count = cpu->sample_count;

	while (count && cpu->samples[count - 1].origin.time > time)
		count--;
	if (!count)
		return 0;
	task_name_of_sample(query->recording, &cpu->samples[count - 1], &sighting->sampled_task);
	sighting->sample = sample_copy(&cpu->samples[count - 1]);
	return sighting->sample ? 0 : -ENOMEM;
}

static int find_displaced(const struct query *query, const struct recording_cpu *cpu,
			  struct cpu_state *on_cpu)
{
	const struct task_switch *run =
		cpu->switches + recording_switch_at(cpu, query->recording->manifest.trigger.time);

	for (; run > cpu->switches && (!run->task.tid || is_recorder(query->recording, run->task)); run--)
		on_cpu->idle_between |= !run->task.tid;
	if (!task_is_busy(run->task) || is_recorder(query->recording, run->task) ||
	    run + 1 == cpu->switches + cpu->switch_count)
		return 0;

	on_cpu->ran = (struct time_span){run->in_time, run[1].out_time};
	task_name_at(query->recording, run->task, on_cpu->ran.until, &on_cpu->before.task);
	if (find_sample(query, cpu, on_cpu->ran.until, &on_cpu->before) < 0)
		return -ENOMEM;
	if (on_cpu->before.sampled_task.task.tid != run->task.tid)
		free(TAKE_PTR(on_cpu->before.sample));
	return 0;
}

/* When the task before this entry exited, if it is the CPU's last of a recorded command; else 0. */
static uint64_t last_exit(const struct recording *recording, const struct recording_cpu *cpu, size_t index)
{
	const struct task_switch *change = &cpu->switches[index];

	if (!recording->manifest.recorder.scope || !index || index + 1 != cpu->switch_count ||
	    change->task.tid != TASK_UNKNOWN || !task_is_busy(change[-1].task))
		return 0;
	return milestone_time(&recording->milestones, change[-1].task.tid, JOURNAL_EXIT,
			      (struct time_span){change->out_time, change->out_time});
}

static bool is_recorders_program(const struct function *function)
{
	return function->mapping && function->mapping->map->kind == MAP_KIND_BPF &&
	       strstr(function->label, "_lookback_");
}

/* The event is what ran into the recorder's probe. */
static size_t depth_outside_probe(const struct call_copies *stack)
{
	size_t depth = 0;

	while (depth < stack->depth && !is_recorders_program(stack->calls[depth].function))
		depth++;
	if (depth == stack->depth)
		return depth;
	while (depth && traits_of_name(stack->calls[depth - 1].function->label, true, NAME_PROBES))
		depth--;
	return depth;
}

static void find_task(const struct summary *summary, size_t index, struct cpu_state *on_cpu)
{
	const struct recording *recording = summary->query->recording;
	const struct recording_cpu *cpu = &recording->cpus[index];
	const struct trace_position *position = &summary->positions[index];
	uint64_t trigger = recording->manifest.trigger.time;
	size_t change = recording_switch_at(cpu, trigger);

	if (position->state == POSITION_INSIDE)
		on_cpu->exited_at = 0;
	change -= on_cpu->exited_at != 0;

	struct task_id task =
		position->state == POSITION_INSIDE ? position->task : cpu->switches[change].task;

	on_cpu->since = task.tid == cpu->switches[change].task.tid ? cpu->switches[change].in_time : 0;
	/* There the records begin, and not its run. */
	if (on_cpu->since == cpu->tracks[KNOWLEDGE_SWITCHES].span.from &&
	    hole_is_loss(cpu->tracks[KNOWLEDGE_SWITCHES].before))
		on_cpu->since = 0;
	task_name_at(recording, task, trigger, &on_cpu->now.task);
	if (position->state != POSITION_UNKNOWN && position->task.tid == task.tid)
		on_cpu->position = position;
	on_cpu->recorder = is_recorder(recording, task);
	if (on_cpu->replayed_tid != task.tid)
		on_cpu->now.stack.depth = 0;
	on_cpu->now.stack.depth = depth_outside_probe(&on_cpu->now.stack);
	if (summary->totals[index].stopped)
		on_cpu->stopped_at = summary->totals[index].window.until;
	if (!on_cpu->recorder || summary->totals[index].window.until < on_cpu->ran.until)
		on_cpu->before.stack.depth = 0;
	if (!on_cpu->recorder) {
		on_cpu->ran = (struct time_span){0};
		on_cpu->idle_between = false;
	}
}

static int at_trigger(void *context, struct thread *thread, uint64_t address)
{
	const struct trigger_state *state = context;
	struct cpu_state *on_cpu = &state->cpus[recording_cpu_index(state->query->recording, thread->cpu)];

	on_cpu->replayed_tid = thread->name.task.tid;
	on_cpu->now.address = address;
	return calls_copy_stack(thread, &on_cpu->now.stack);
}

static int after_run(void *context, struct thread *thread, struct time_span span)
{
	const struct trigger_state *state = context;
	struct cpu_state *on_cpu = &state->cpus[recording_cpu_index(state->query->recording, thread->cpu)];

	if (thread->name.task.tid && thread->name.task.tid == on_cpu->exited_tid)
		return at_trigger(context, thread, 0);
	/* Trace time lags the switch records, so the two runs need only overlap. */
	if (thread->name.task.tid != on_cpu->before.task.task.tid || span.from >= on_cpu->ran.until ||
	    span.until < on_cpu->ran.from)
		return 0;
	return calls_copy_stack(thread, &on_cpu->before.stack);
}

/* One replay is enough, since a stack's callers can be added to its copy afterwards. */
static int replay(struct reader *reader, const struct flow_visitor *summarizer, struct trigger_state *state,
		  struct error *error)
{
	const struct manifest *manifest = &reader->recording->manifest;
	const struct call_visitor visitor = {.context = state, .run = after_run, .at_trigger = at_trigger};
	struct call_options options = {
		.flow = reader_flow_options(reader), .first_visitor = &visitor, .first_flow = summarizer};

	/* A crash's path names its system call by the handler, which may have returned. */
	options.flow.detail = manifest_reporting_cpu(manifest) >= 0 || manifest_is_of_process_crash(manifest)
				      ? DETAIL_CALLS
				      : DETAIL_OUTLINE;

	int r = calls_open(reader->recording, reader->symbolizer, &options, &state->calls, error);

	if (r < 0)
		return error_wrap(error, r, "%s", reader->path);
	for (size_t i = 0; i < manifest->cpu_count && r >= 0; i++) {
		summarizer->totals[i] = *calls_totals(state->calls, i);
		coverage_note_decoded(reader->recording, i, summarizer->totals[i].window,
				      summarizer->totals[i].stopped);
		r = calls_add_callers(state->calls, &state->cpus[i].now.stack);
		if (r >= 0)
			r = calls_add_callers(state->calls, &state->cpus[i].before.stack);
		state->cpus[i].now.whole_depth = state->cpus[i].now.stack.depth;
		state->cpus[i].before.whole_depth = state->cpus[i].before.stack.depth;
	}
	return r;
}

int trigger_state_begin(const struct query *query, struct trigger_state *state)
{
	*state = (struct trigger_state){
		.query = query,
		.cpus = calloc(query->recording->manifest.cpu_count + 1, sizeof(*state->cpus))};
	return state->cpus ? 0 : -ENOMEM;
}

int trigger_state_see_cpu(struct trigger_state *state, const struct recording_cpu *cpu)
{
	const struct manifest *manifest = &state->query->recording->manifest;
	struct cpu_state *on_cpu = &state->cpus[cpu->info - manifest->cpus];
	size_t change = recording_switch_at(cpu, manifest->trigger.time);

	on_cpu->exited_at = last_exit(state->query->recording, cpu, change);
	if (on_cpu->exited_at)
		on_cpu->exited_tid = cpu->switches[change - 1].task.tid;

	/* Whoever the switches say runs now: only the trace can tell for sure where the recorder ran. */
	int r = find_displaced(state->query, cpu, on_cpu);

	return r < 0 ? r : find_sample(state->query, cpu, manifest->trigger.time, &on_cpu->now);
}

int trigger_state_finish(struct reader *reader, struct trigger_state *state, struct summary *summary,
			 struct error *error)
{
	struct flow_visitor summarizer;
	int r = summary_begin(state->query, summary, &summarizer);

	if (r >= 0 && recording_has_trace(reader->recording))
		r = replay(reader, &summarizer, state, error);
	if (r < 0)
		return r;
	summary_end(summary);
	for (size_t i = 0; i < reader->recording->manifest.cpu_count; i++)
		find_task(summary, i, &state->cpus[i]);
	return 0;
}

void trigger_state_done(struct trigger_state *state)
{
	for (size_t i = 0; state->cpus && i < state->query->recording->manifest.cpu_count; i++) {
		free(state->cpus[i].now.sample);
		free(state->cpus[i].before.sample);
		free(state->cpus[i].now.stack.calls);
		free(state->cpus[i].before.stack.calls);
	}
	free(state->cpus);
	calls_free(state->calls);
}
