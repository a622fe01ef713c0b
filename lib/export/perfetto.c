/* A timeline for Perfetto: each thread's calls or samples, and tracks for each CPU. */
#include "common/base/text.h"
#include "lib/analysis/headline.h"
#include "lib/analysis/samples/busy.h"
#include "lib/export/activity.h"
#include "lib/export/export.h"
#include "lib/export/track-writer.h"
#include "lib/model/sample-weight.h"

/* Perfetto drops the start of a slice below 512 others, and then gives its end to the wrong one. */
enum { DEPTH_MAX = 500 };

enum cpu_track { CPU_TASKS, CPU_INTERRUPTS, CPU_COVERAGE, CPU_CALLS, CPU_TRACKS };

struct task_track {
	uint64_t track;
	const char *comm;
};

/* A thread's time off the CPU within the query's. */
struct waiting {
	uint64_t total;
	uint64_t *before; /* by depth: the total when that call was entered */
	size_t capacity;
	bool went_too_deep; /* within the innermost call that is written */
};

struct exporter {
	const struct export_job *job;
	struct track_writer writer;
	struct names names;
	struct hashmap tasks, processes; /* of struct task_track */
	struct task_track nowhere;       /* in place of one for which memory ran out */
	uint64_t machine;                /* the parent of the CPUs' tracks */
	struct waiting *waiting;         /* by thread */
	size_t thread_count;
};

static const char *task_title(const struct task_name *task,
			      char out[static COMM_SIZE + sizeof(RECORDER_MARK)])
{
	snprintf(out, COMM_SIZE + sizeof(RECORDER_MARK), "%s%s", task->comm ?: "?", recorder_mark(task));
	return out;
}
#define TASK_TITLE(task) task_title((task), (char[COMM_SIZE + sizeof(RECORDER_MARK)]){0})

static void exporter_done(struct exporter *exporter)
{
	names_done(&exporter->names);
	hashmap_done_free(&exporter->tasks);
	hashmap_done_free(&exporter->processes);
	for (size_t i = 0; i < exporter->thread_count; i++)
		free(exporter->waiting[i].before);
	free(exporter->waiting);
}

static struct task_track *get_track(struct exporter *exporter, struct hashmap *map, uint64_t key)
{
	struct task_track *found = hashmap_get(map, key);

	if (found)
		return found;
	found = calloc(1, sizeof(*found));
	if (found && hashmap_put(map, key, found) == 0)
		return found;
	free(found);
	exporter->writer.failure = -ENOMEM;
	return &exporter->nowhere;
}

static uint64_t add_cpu_track(struct exporter *exporter, int cpu, enum cpu_track kind, const char *what)
{
	char name[64];

	snprintf(name, sizeof(name), "cpu%d %s", cpu, what);
	return track_add(&exporter->writer, exporter->machine, (unsigned)(cpu + 1) * CPU_TRACKS + kind, name);
}

/* By the name that it has at the trigger. */
static void describe_process(struct exporter *exporter, int32_t pid, const struct task_name *task)
{
	const struct recording *recording = exporter->job->query->recording;
	struct task_track *process = get_track(exporter, &exporter->processes, (uint32_t)pid);
	struct task_name leader;

	if (process->track)
		return;
	task_name_at(recording, (struct task_id){pid, pid}, recording->manifest.trigger.time, &leader);
	if (!leader.comm || !query_has_task(exporter->job->query, &leader))
		leader = *task;
	process->track = track_add_process(&exporter->writer, pid, TASK_TITLE(&leader));
}

/* Idle and unknown tasks have no ids to go by, so their tracks are their CPU's. */
static struct task_track *track_of(struct exporter *exporter, const struct task_name *task, int cpu)
{
	struct task_id id = {task->task.pid > 0 ? task->task.pid : task->task.tid, task->task.tid};
	uint64_t key = (uint64_t)(uint32_t)id.tid << 32 | (uint32_t)(id.tid > 0 ? id.pid : cpu);
	struct task_track *found = get_track(exporter, &exporter->tasks, key);

	if (id.tid <= 0 && !found->track) {
		found->track = add_cpu_track(exporter, cpu, CPU_CALLS, task->comm ?: "unknown task");
	} else if (id.tid > 0 && (!found->track || (task->comm && found->comm != task->comm))) {
		describe_process(exporter, id.pid, task);
		found->track = track_name_thread(&exporter->writer, found->track, id, TASK_TITLE(task));
		found->comm = task->comm;
	}
	return found;
}

static void write_slice(struct exporter *exporter, uint64_t track, struct time_span span, struct name *name)
{
	track_write(&exporter->writer, &(struct track_event){track, span.from, SLICE_BEGIN, .name = name});
	track_write(&exporter->writer, &(struct track_event){track, span.until, .type = SLICE_END});
}

static struct name *stretch_name(struct exporter *exporter, const struct stretch *stretch)
{
	char text[STRETCH_TEXT_MAX];

	return names_text(&exporter->names, stretch->name->kind, stretch_text(stretch, text));
}

static void write_strip(struct exporter *exporter, uint64_t track, const struct strip *strip)
{
	for (size_t i = 0; i < strip->count; i++)
		write_slice(exporter, track, strip->stretches[i].span,
			    stretch_name(exporter, &strip->stretches[i]));
}

static void write_cpu(void *context, const struct cpu_activity *cpu)
{
	struct exporter *exporter = context;
	struct name *covered = names_text(&exporter->names, NAME_NOTE,
					  export_is_sampled(exporter->job) ? "sampled" : "traced");

	write_strip(exporter, add_cpu_track(exporter, cpu->cpu, CPU_TASKS, "tasks"),
		    &cpu->strips[STRIP_TASKS]);
	write_strip(exporter, add_cpu_track(exporter, cpu->cpu, CPU_INTERRUPTS, "interrupts"),
		    &cpu->strips[STRIP_INTERRUPTS]);
	if (!cpu->window.until)
		return;

	uint64_t coverage = add_cpu_track(exporter, cpu->cpu, CPU_COVERAGE, "coverage");

	track_write(&exporter->writer,
		    &(struct track_event){coverage, cpu->window.from, SLICE_BEGIN, .name = covered});
	write_strip(exporter, coverage, &cpu->strips[STRIP_GAPS]);
	track_write(&exporter->writer, &(struct track_event){coverage, cpu->window.until, .type = SLICE_END});
}

static void write_trigger(struct exporter *exporter, const struct activity *activity)
{
	const struct manifest *manifest = &activity->manifest;
	char trigger[HEADLINE_MAX], trust[HEADLINE_MAX];
	const struct track_note notes[] = {
		{"trigger", .text = headline_trigger(manifest, trigger)},
		{"trust", .text = headline_trust(&activity->timeline.summary, trust)},
	};

	track_write(&exporter->writer,
		    &(struct track_event){track_add(&exporter->writer, exporter->machine, 0, "trigger"),
					  manifest->trigger.time, INSTANT,
					  names_text(&exporter->names, NAME_NOTE, "trigger"), notes,
					  ARRAY_SIZE(notes)});
}

static int enter(void *context, struct thread *thread, struct call *call)
{
	struct exporter *exporter = context;
	struct waiting *waiting = &exporter->waiting[thread->index];
	uint64_t start = MAX(call->start, exporter->job->query->from);
	struct track_note notes[TRACK_NOTES_MAX];
	size_t count = 0;

	waiting->went_too_deep = call->depth >= DEPTH_MAX;
	if (waiting->went_too_deep)
		return 0;
	if (ARRAY_RESERVE(waiting->before, waiting->capacity, (size_t)call->depth + 1) < 0)
		return -ENOMEM;
	waiting->before[call->depth] = waiting->total;
	if (call->flags & CALL_ENTERED_BEFORE || start > call->start)
		notes[count++] = (struct track_note){.key = "entered_before"};
	if (call->flags & CALL_SAMPLED)
		notes[count++] = (struct track_note){.key = "sampled"};
	if (call->flags & CALL_TAIL)
		notes[count++] = (struct track_note){.key = "tail_call"};
	if (!call->parent && thread->callers_unknown)
		notes[count++] = (struct track_note){.key = "callers_unknown"};

	struct task_track *track = call->data = track_of(exporter, &thread->name, thread->cpu);

	track_write(&exporter->writer,
		    &(struct track_event){track->track, start, SLICE_BEGIN,
					  names_call(&exporter->names, call), notes, count});
	return exporter->writer.failure;
}

static int note_wait(void *context, struct thread *thread, struct time_span span, int next_cpu UNUSED)
{
	struct exporter *exporter = context;
	const struct query *query = exporter->job->query;

	exporter->waiting[thread->index].total += MIN(span.until, query->until) - MAX(span.from, query->from);
	return 0;
}

static int leave(void *context, struct thread *thread, struct call *call)
{
	struct exporter *exporter = context;
	const struct query *query = exporter->job->query;
	const struct waiting *waiting = &exporter->waiting[thread->index];
	const struct task_track *track = call->data;
	struct track_note notes[TRACK_NOTES_MAX];
	size_t count = 0;

	if (!track)
		return 0;

	uint64_t off_cpu = call->start < query->from || call->end > query->until
				   ? waiting->total - waiting->before[call->depth]
				   : call->off_cpu;

	if (call->flags & CALL_UNFINISHED || call->end > query->until)
		notes[count++] = (struct track_note){.key = "unfinished"};
	if (call->kind != CALL_FUNCTION)
		notes[count++] = (struct track_note){call_kind_name(call->kind), .text = call->event};
	if (waiting->went_too_deep && call->depth == DEPTH_MAX - 1)
		notes[count++] = (struct track_note){.key = "callees_left_out"};
	if (off_cpu)
		notes[count++] = (struct track_note){"off_cpu_ns", .number = off_cpu};
	track_write(&exporter->writer, &(struct track_event){track->track, MIN(call->end, query->until),
							     SLICE_END, NULL, notes, count});
	return exporter->writer.failure;
}

/* A sample is an instant: nothing says for how long its stack lasted. */
static void write_sample(struct exporter *exporter, const struct recording_cpu *cpu,
			 const struct perf_sample *sample)
{
	const struct export_job *job = exporter->job;
	struct frame frames[FRAMES_MAX];
	char stack[TRACK_TEXT_MAX], *start = stack + sizeof(stack) - 1;
	struct task_name task;

	if (!query_has_sample(job->query, sample, &task) || task.task.tid == 0)
		return;

	size_t count = (job->query->inlined ? symbolize_sample_inlined
					    : symbolize_sample)(job->reader->symbolizer, sample, frames);

	*start = '\0';
	for (size_t i = 0; i < count; i++) {
		const struct label *label = frames[i].place.label;
		bool fits = label->length + sizeof("... >  > ") <= (size_t)(start - stack);
		size_t length = fits ? label->length : strlen("...");

		if (i)
			start = memcpy(start - 3, (char[]){' ', '>', ' '}, 3);
		start = memcpy(start - length, fits ? label->text : "...", length);
		if (!fits)
			break;
	}

	static const char *const weight_keys[] = {
		[UNIT_EVENTS] = "period", [UNIT_CYCLES] = "cycles", [UNIT_NANOSECONDS] = "weight_ns"};
	const struct track_note notes[] = {
		{"stack", .text = start},
		{weight_keys[job->query->recording->sample_unit],
		 .number = sample_weight(job->query->recording, cpu, sample)},
	};

	track_write(&exporter->writer,
		    &(struct track_event){track_of(exporter, &task, cpu->info->cpu)->track,
					  sample->origin.time, INSTANT,
					  names_frame(&exporter->names, job->query->recording, &frames[0]),
					  notes, ARRAY_SIZE(notes)});
}

static void write_runs(void *context, const struct cpu_activity *cpu)
{
	struct exporter *exporter = context;
	const struct strip *strip = &cpu->strips[STRIP_TASKS];
	struct task_name task;
	char name[32];

	snprintf(name, sizeof(name), "on cpu%d", cpu->cpu);
	for (const struct stretch *at = strip->stretches; at && at < strip->stretches + strip->count; at++) {
		task_name_at(exporter->job->query->recording, at->task, at->span.from, &task);
		if (task.task.tid > 0)
			write_slice(exporter, track_of(exporter, &task, cpu->cpu)->track, at->span,
				    names_text(&exporter->names, NAME_THREAD, name));
	}
}

static int write_samples_of_cpu(void *context, const struct recording_cpu *cpu)
{
	struct exporter *exporter = context;

	for (size_t i = 0; i < cpu->sample_count && !exporter->writer.failure; i++)
		write_sample(exporter, cpu, &cpu->samples[i]);
	return exporter->writer.failure;
}

static int write_samples(struct exporter *exporter, const struct activity *activity)
{
	int r = activity_visit(activity, write_runs, exporter);

	if (r < 0)
		return r;
	return reader_visit_cpus(exporter->job->reader, exporter->job->query, STREAM_SAMPLES,
				 write_samples_of_cpu, exporter);
}

static int write_calls(struct exporter *exporter)
{
	const struct call_visitor visitor = {
		.context = exporter, .enter = enter, .leave = leave, .wait = note_wait};
	const struct export_job *job = exporter->job;
	int r = reader_index_calls(job->reader, job->error);

	if (r < 0)
		return r;
	exporter->waiting = calloc(calls_thread_count(job->reader->calls) + 1, sizeof(*exporter->waiting));
	if (!exporter->waiting)
		return -ENOMEM;
	exporter->thread_count = calls_thread_count(job->reader->calls);
	return reader_replay(job->reader, job->query, &visitor, job->error);
}

int export_perfetto(const struct export_job *job, FILE *out)
{
	CLEANUP(exporter_done) struct exporter exporter = {.job = job};
	CLEANUP(activity_done) struct activity activity = {0};
	int r = activity_collect(job, &exporter.names, &activity);

	if (r < 0)
		return r;

	track_writer_start(&exporter.writer, out);
	exporter.machine = track_add(&exporter.writer, 0, 0, "CPUs");
	write_trigger(&exporter, &activity);
	r = activity_visit(&activity, write_cpu, &exporter);
	if (r >= 0)
		r = export_is_sampled(job) ? write_samples(&exporter, &activity) : write_calls(&exporter);
	return r < 0 ? r : exporter.writer.failure;
}
