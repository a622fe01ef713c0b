#include "lib/input/outside-tasks.h"

#include "lib/symbols/roles.h"
#include "lib/symbols/symbols.h"

enum { PID_OF_ANOTHER = TASK_OUTSIDE - 1 };

/* Bits, so that signs which disagree cancel out. */
enum sign { SIGN_NONE, SIGN_IDLE, SIGN_BUSY };

/* A trimmed file has the ids that were worked out for its original. */
static bool is_ambiguous(const struct recording *recording)
{
	return recording->manifest.recorder.pid_namespace && !recording->manifest.trimmed.code;
}

static struct task_id task_of_sign(unsigned signs)
{
	int32_t id = signs == SIGN_IDLE ? 0 : signs == SIGN_BUSY ? TASK_OUTSIDE : TASK_UNKNOWN;

	return (struct task_id){id, id};
}

static enum sign sign_of_function(const char *name)
{
	if (startswith(name, "do_idle") || startswith(name, "cpu_startup_entry") ||
	    startswith(name, "schedule_idle"))
		return SIGN_IDLE;

	enum role role = role_of_name(name, true);

	return role == ROLE_TASK_START || role == ROLE_SYSCALL_HANDLER ? SIGN_BUSY : SIGN_NONE;
}

static enum sign sign_of_stack(struct symbolizer *symbolizer, const struct perf_sample *sample)
{
	unsigned mode = sample->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	struct frame frames[FRAMES_MAX];

	/* The idle task has no program, and runs no guest. */
	if (mode == PERF_RECORD_MISC_USER || mode == PERF_RECORD_MISC_GUEST_KERNEL ||
	    mode == PERF_RECORD_MISC_GUEST_USER || sample->regs ||
	    sample_user_part(sample) < sample->chain_count)
		return SIGN_BUSY;
	for (size_t i = symbolize_sample(symbolizer, sample, frames); i-- > 0;) {
		enum sign sign =
			frames[i].place.symbol ? sign_of_function(frames[i].place.symbol) : SIGN_NONE;

		if (sign)
			return sign;
	}
	return SIGN_NONE;
}

/* The index of the switch whose task ran at this time. The count during a switch, when it may be either. */
static size_t run_at(const struct recording_cpu *cpu, uint64_t time)
{
	size_t index = recording_switch_at(cpu, time);

	return index + 1 < cpu->switch_count && cpu->switches[index + 1].out_time < time ? cpu->switch_count
											 : index;
}

static void note_stacks(struct symbolizer *symbolizer, const struct recording_cpu *cpu,
			const struct perf_sample *samples, size_t count, uint8_t *signs)
{
	for (size_t i = 0; i < count; i++)
		if (samples[i].origin.tid == 0)
			signs[run_at(cpu, samples[i].origin.time)] |= sign_of_stack(symbolizer, &samples[i]);
}

/* The idle task never sleeps, so it leaves its CPU only as if preempted. */
static void note_sleeps(const struct recording_cpu *cpu, const struct record_run *run, uint8_t *signs)
{
	const unsigned flags = PERF_RECORD_MISC_SWITCH_OUT | PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
	const struct perf_event_header *record;
	struct perf_origin origin;

	for (size_t offset = 0; perf_record_next(run->records, run->size, &offset, &record) > 0;)
		if (record->type == PERF_RECORD_SWITCH_CPU_WIDE &&
		    (record->misc & flags) == PERF_RECORD_MISC_SWITCH_OUT &&
		    perf_parse_origin(run->layout, record, &origin) >= 0 && origin.time)
			signs[run_at(cpu, origin.time - 1)] |= SIGN_BUSY;
}

static void mark_runs(struct recording_cpu *cpu, uint8_t *signs)
{
	struct task_switch *runs = cpu->switches;

	/* A CPU has one idle task, and switches only between different tasks. */
	for (size_t i = 1; i < cpu->switch_count; i++) {
		if (runs[i - 1].task.tid || runs[i].task.tid)
			continue;
		if (signs[i - 1] == SIGN_IDLE && !signs[i])
			signs[i] = SIGN_BUSY;
		else if (signs[i] == SIGN_IDLE && !signs[i - 1])
			signs[i - 1] = SIGN_BUSY;
	}
	for (size_t i = 0; i < cpu->switch_count; i++)
		if (runs[i].task.tid == 0)
			runs[i].task = task_of_sign(signs[i]);
}

/* Two runs in a row are two tasks, whose calls must not be joined. Readers of the trace go by the ids. */
static void tell_runs_apart(struct recording_cpu *cpu)
{
	for (struct task_switch *run = cpu->switches + 1; run < cpu->switches + cpu->switch_count; run++)
		if (run->task.tid < 0 && run->task.tid == run[-1].task.tid &&
		    run->task.pid == run[-1].task.pid)
			run->task.pid = PID_OF_ANOTHER;
}

static void mark_samples(struct symbolizer *symbolizer, struct recording_cpu *cpu)
{
	for (size_t i = 0; i < cpu->sample_count; i++) {
		struct perf_origin *origin = &cpu->samples[i].origin;

		if (origin->tid != 0)
			continue;

		struct task_id task = task_of_sign(sign_of_stack(symbolizer, &cpu->samples[i]));
		size_t run = run_at(cpu, origin->time);

		if (task.tid == TASK_UNKNOWN && run < cpu->switch_count && cpu->switches[run].task.tid <= 0)
			task = cpu->switches[run].task;
		origin->pid = origin->tid = task.tid;
	}
}

static int mark_cpu(struct recording *recording, struct recording_cpu *cpu, const struct record_run *switches)
{
	CLEANUP(symbolizer_freep) struct symbolizer *symbolizer = NULL;
	CLEANUP(freep) uint8_t *signs = calloc(cpu->switch_count + 1, sizeof(*signs));

	if (!signs || symbolizer_new(recording, &symbolizer) < 0)
		return -ENOMEM;
	note_stacks(symbolizer, cpu, cpu->samples, cpu->sample_count, signs);
	note_stacks(symbolizer, cpu, cpu->waits, cpu->wait_count, signs);
	note_sleeps(cpu, switches, signs);
	mark_runs(cpu, signs);
	mark_samples(symbolizer, cpu);
	return 0;
}

int outside_tasks_find(struct recording *recording, struct recording_cpu *cpu,
		       const struct record_run *switches)
{
	int r = is_ambiguous(recording) ? mark_cpu(recording, cpu, switches) : 0;

	if (recording->manifest.recorder.pid_namespace)
		tell_runs_apart(cpu);
	return r;
}

int outside_tasks_mark_samples(struct recording *recording, struct recording_cpu *cpu)
{
	CLEANUP(symbolizer_freep) struct symbolizer *symbolizer = NULL;

	if (!is_ambiguous(recording))
		return 0;
	if (symbolizer_new(recording, &symbolizer) < 0)
		return -ENOMEM;
	mark_samples(symbolizer, cpu);
	return 0;
}
