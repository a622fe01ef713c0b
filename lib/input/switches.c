#include "lib/input/switches.h"

#define SAMPLE_TO_RECORD_MAX NSEC_PER_MSEC

static const struct task_id UNKNOWN = {TASK_UNKNOWN, TASK_UNKNOWN};

/* One of the two records of a context switch. */
struct half_switch {
	uint64_t time;
	struct task_id previous, next;
	bool out, cpu_wide;
	bool after_loss;
};

struct builder {
	const struct recording *recording;
	const struct recording_cpu *cpu;
	const struct record_run *events;
	struct task_switch *list;
	size_t count, capacity;
	uint64_t restarted_at; /* if other rings may be older than this one; else 0 */
	bool awaits_in;        /* the last entry comes from an out record whose partner may follow */
	bool follows_tasks;    /* the records are those of events that only chosen tasks have */
	bool wrapped, failed;
};

/* The ids of a task that is exiting read -1. Only a trimmed file has those of one outside. */
static struct task_id task_of(int32_t pid, int32_t tid)
{
	if (tid == TASK_OUTSIDE)
		return (struct task_id){tid, tid};
	return pid < 0 || tid < 0 ? UNKNOWN : (struct task_id){pid, tid};
}

static bool is_known(struct task_id task)
{
	return task.pid != TASK_UNKNOWN;
}

/* By process, because a thread that calls exec takes its leader's id without a switch. */
static bool contradicts(struct task_id a, struct task_id b)
{
	return is_known(a) && is_known(b) && a.pid != b.pid;
}

static struct task_switch *last(const struct builder *b)
{
	return &b->list[b->count - 1];
}

static void append(struct builder *b, uint64_t out_time, uint64_t in_time, struct task_id task)
{
	if (ARRAY_RESERVE(b->list, b->capacity, b->count + 1) < 0) {
		b->failed = true;
		return;
	}
	if (b->count)
		out_time = MAX(out_time, last(b)->in_time);
	b->list[b->count++] = (struct task_switch){out_time, MAX(out_time, in_time), task};
	b->awaits_in = false;
}

struct sightings {
	uint64_t from, until;
	struct task_id task;
	bool disagree;
};

static void sight(struct sightings *seen, const struct perf_origin *origin)
{
	struct task_id task = task_of(origin->pid, origin->tid);

	if (!is_known(task) || origin->time < seen->from || origin->time >= seen->until)
		return;
	seen->disagree |= contradicts(seen->task, task);
	seen->task = task;
}

/* The one task that the trace event's records and the samples name, up to a time. */
static struct task_id sole_task_seen(const struct builder *b, uint64_t until)
{
	struct sightings seen = {.from = b->restarted_at, .until = until, .task = UNKNOWN};
	const struct perf_event_header *record;
	struct perf_origin origin;
	size_t offset = 0;

	for (size_t i = 0; i < b->cpu->sample_count; i++)
		sight(&seen, &b->cpu->samples[i].origin);
	while (perf_record_next(b->events->records, b->events->size, &offset, &record) > 0)
		if ((record->type == PERF_RECORD_ITRACE_START || record->type == PERF_RECORD_AUX) &&
		    perf_parse_origin(b->events->layout, record, &origin) >= 0)
			sight(&seen, &origin);
	return seen.disagree ? UNKNOWN : seen.task;
}

/* When the last entry's task first did that, from then on and up to a time; else 0. */
static uint64_t time_of(const struct builder *b, enum journal_type type, uint64_t until)
{
	return milestone_time(&b->recording->milestones, last(b)->task.tid, type,
			      (struct time_span){last(b)->in_time, until});
}

/* A command is recorded from its exec on, which is later than its rings were opened. */
static void start_at_exec(struct builder *b, uint64_t until)
{
	struct task_id task = last(b)->task;
	uint64_t time = b->follows_tasks && is_known(task) ? time_of(b, JOURNAL_EXEC, until) : 0;

	if (!time)
		return;
	last(b)->task = UNKNOWN;
	append(b, last(b)->in_time, time, task);
}

/* Whoever follows a cgroup's task is named, but only one of the cgroup has records of its own. */
static bool has_left_scope(const struct builder *b)
{
	return b->awaits_in && b->recording->manifest.recorder.scope;
}

/* Ends the last run if no record does. `until` is when the next one began, or TIME_NEVER. */
static void end_unrecorded(struct builder *b, uint64_t until)
{
	if (!b->follows_tasks || !is_known(last(b)->task))
		return;

	/* A task's own events end before its last switch. */
	uint64_t exit = time_of(b, JOURNAL_EXIT, until);

	if (exit)
		append(b, exit, exit, UNKNOWN);
	else if (until != TIME_NEVER)
		last(b)->task = UNKNOWN;
}

static void add_half(struct builder *b, const struct half_switch *half)
{
	if (!half->after_loss && !half->out && b->awaits_in && last(b)->task.tid == half->next.tid) {
		last(b)->in_time = MAX(last(b)->in_time, half->time);
		b->awaits_in = false;
		return;
	}
	/* Switches between tasks out of scope leave no record. */
	if (half->after_loss || has_left_scope(b) || contradicts(last(b)->task, half->previous))
		last(b)->task = UNKNOWN;

	if (half->out) {
		append(b, half->time, half->time, half->next);
		b->awaits_in = half->cpu_wide;
	} else {
		end_unrecorded(b, half->time);
		/* Without its partner, only the switch before bounds it. */
		append(b, !b->wrapped || b->count > 1 ? last(b)->in_time : half->time, half->time,
		       half->next);
	}
}

static bool parse_half(const struct record_run *run, const struct perf_event_header *record,
		       struct half_switch *half)
{
	bool cpu_wide = record->type == PERF_RECORD_SWITCH_CPU_WIDE;
	bool out = record->misc & PERF_RECORD_MISC_SWITCH_OUT;
	int32_t ids[2] = {-1, -1};
	struct perf_origin origin;

	if (!cpu_wide && record->type != PERF_RECORD_SWITCH)
		return false;
	if (perf_parse_origin(run->layout, record, &origin) < 0)
		return false;
	if (cpu_wide && record->size >= sizeof(*record) + sizeof(ids))
		memcpy(ids, record + 1, sizeof(ids));

	struct task_id own = task_of(origin.pid, origin.tid), other = task_of(ids[0], ids[1]);

	*half = (struct half_switch){
		.time = origin.time,
		.previous = out ? own : other,
		.next = out ? other : own,
		.out = out,
		.cpu_wide = cpu_wide,
	};
	return true;
}

/*
 * The kernel writes a LOST record in one piece with the first record after the loss, and with its time.
 * In a ring that is written backwards it therefore comes second.
 */
static bool skip_own_loss(const struct record_run *run, size_t *offset, uint64_t time)
{
	const struct perf_event_header *record;
	struct perf_origin origin;
	size_t next = *offset;

	if (perf_record_next(run->records, run->size, &next, &record) <= 0 ||
	    record->type != PERF_RECORD_LOST || perf_parse_origin(run->layout, record, &origin) < 0 ||
	    origin.time > time)
		return false;
	*offset = next;
	return true;
}

static void add_records(struct builder *b, const struct record_run *run)
{
	const struct perf_event_header *record;
	bool lost = false, any = false;
	struct half_switch half;
	size_t offset = 0;

	while (!b->failed && perf_record_next(run->records, run->size, &offset, &record) > 0) {
		lost |= record->type == PERF_RECORD_LOST;
		if (!parse_half(run, record, &half))
			continue;
		half.after_loss = skip_own_loss(run, &offset, half.time) || lost;
		b->follows_tasks = !half.cpu_wide;
		if (!any && !run->wrapped && !half.after_loss) {
			bool names_previous = is_known(half.previous) &&
					      (half.out || !b->recording->manifest.recorder.scope);

			last(b)->task = names_previous ? half.previous : sole_task_seen(b, half.time);
			start_at_exec(b, half.time);
		}
		add_half(b, &half);
		any = true;
		lost = false;
	}

	if (!any && !run->wrapped) {
		const struct manifest *manifest = &b->recording->manifest;

		/* Other traces may lack the times by which to place them between an exec and an exit. */
		b->follows_tasks = manifest->recorder.scope && manifest->recorder.pid &&
				   manifest->trace_format != TRACE_CORESIGHT;
		last(b)->task = sole_task_seen(b, TIME_NEVER);
		start_at_exec(b, TIME_NEVER);
	}
	if (lost || run->cut || has_left_scope(b))
		last(b)->task = UNKNOWN;
	end_unrecorded(b, TIME_NEVER);
}

/* The tasks may have changed unseen. */
static void forget_runs_in_holes(struct recording_cpu *cpu)
{
	const struct track *track = &cpu->tracks[KNOWLEDGE_SWITCHES];

	for (const struct hole *hole = track->holes;
	     track->hole_count && hole < track->holes + track->hole_count; hole++)
		for (size_t i = recording_switch_at(cpu, hole->span.from);
		     i < cpu->switch_count && cpu->switches[i].in_time < hole->span.until; i++)
			cpu->switches[i].task = UNKNOWN;
}

int switches_build(const struct recording *recording, struct recording_cpu *cpu,
		   const struct record_run *switches, const struct record_run *events)
{
	const struct track *track = &cpu->tracks[KNOWLEDGE_SWITCHES];
	struct builder b = {recording, cpu, events, .wrapped = switches->wrapped};

	append(&b, 0, 0, UNKNOWN);
	if (!b.failed && !b.wrapped && hole_is_loss(track->before) && track->span.from) {
		b.restarted_at = track->span.from;
		append(&b, b.restarted_at, b.restarted_at, UNKNOWN);
	}
	if (!b.failed)
		add_records(&b, switches);
	if (b.failed) {
		free(b.list);
		return -ENOMEM;
	}
	free(cpu->switches);
	/* Hundreds of CPUs have millions, and room to grow would add a quarter. */
	cpu->switches = reallocarray(b.list, b.count, sizeof(*b.list)) ?: b.list;
	cpu->switch_count = b.count;
	forget_runs_in_holes(cpu);
	return 0;
}

int switches_sift_waits(struct recording_cpu *cpu, const struct record_run *switches, bool find_thinning)
{
	struct track *track = &cpu->tracks[KNOWLEDGE_WAITS];
	const struct perf_event_header *record;
	size_t offset = 0, next = 0, kept = 0;
	uint64_t previous = 0;
	struct half_switch half;
	int r = 0;

	while (r >= 0 && track->span.from &&
	       perf_record_next(switches->records, switches->size, &offset, &record) > 0) {
		if (!parse_half(switches, record, &half))
			continue;

		/* The kernel takes the sample after the record before, and just before it writes this one. */
		bool due =
			find_thinning && half.time <= track->span.until &&
			(previous >= track->span.from || half.time > track->span.from + SAMPLE_TO_RECORD_MAX);
		bool sleeps = half.previous.tid > 0 && !(record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT);

		previous = half.time;
		if (!half.out)
			continue;

		/* Just after its period has grown, the event can take two samples of one switch. */
		const struct perf_sample *wait = NULL;

		for (; next < cpu->wait_count && cpu->waits[next].origin.time <= half.time; next++)
			if (cpu->waits[next].origin.tid == half.previous.tid)
				wait = &cpu->waits[next];
		if (sleeps && wait && (wait->chain_count || wait->regs))
			cpu->waits[kept++] = *wait;
		if (sleeps && due && !wait)
			r = track_add_hole(track,
					   (struct hole){{half.time - 1, half.time}, .cause = HOLE_THINNED});
	}
	cpu->wait_count = kept;
	return r;
}
