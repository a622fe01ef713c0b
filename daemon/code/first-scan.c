#include "daemon/code/first-scan.h"

#include "daemon/sys/background-job.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/proc-scan.h"

enum { CHANGED_MAX = 1 << 17, ANCESTORS_MAX = 8 };

/* One that was there at the start. */
struct process {
	int32_t pid;
	uint64_t busyness;
	enum { PROCESS_WAITS, PROCESS_DEMANDED, PROCESS_DONE } state;
	struct process *next_demanded;
};

struct first_scan {
	/* Only the scanning thread changes these, and nothing moves once they are listed. */
	struct process *processes;
	size_t count, capacity, next;
	struct hashmap by_pid;
	int (*visit)(void *context, int32_t pid);
	void *context;

	pthread_mutex_t lock;
	pthread_cond_t progress;
	bool listed, ended;
	uint64_t since;         /* when recording began, if that was before the end */
	uint64_t lacking_until; /* the last time at which it found a task changed or gone */
	bool blind;             /* not all changes are known */
	struct hashmap changed; /* the ids of processes and threads */
	struct hashmap parents; /* of the processes that were forked since */
	struct process *demanded;
	size_t outstanding;
};

static bool is_behind(const struct first_scan *scan)
{
	return scan->since && !scan->ended;
}

bool first_scan_is_behind(struct first_scan *scan)
{
	LOCKED(&scan->lock);

	return is_behind(scan);
}

void first_scan_fall_behind(struct first_scan *scan)
{
	LOCKED(&scan->lock);

	if (!scan->ended)
		scan->since = perf_clock_now();
}

static void note_change(struct first_scan *scan, int32_t id)
{
	scan->blind |= scan->changed.count == CHANGED_MAX || hashmap_put(&scan->changed, id, scan) < 0;
}

void first_scan_notice(struct first_scan *scan, const struct buffer *records)
{
	const struct journal_header *record;
	LOCKED(&scan->lock);

	for (size_t offset = 0; is_behind(scan) && !scan->blind &&
				journal_next(records->data, records->size, &offset, &record) > 0;) {
		const struct journal_task *task = (const struct journal_task *)record;

		if (record->type == JOURNAL_MAP)
			note_change(scan, ((const struct journal_map *)record)->pid);
		else if (record->type == JOURNAL_EXEC)
			note_change(scan, task->pid);
		else if (record->type == JOURNAL_FORK || record->type == JOURNAL_COMM)
			note_change(scan, task->tid);
		if (record->type == JOURNAL_FORK && task->pid != task->parent_pid && task->parent_pid > 0)
			(void)hashmap_put(&scan->parents, task->pid, (void *)(uintptr_t)task->parent_pid);
	}
}

void first_scan_note_loss(struct first_scan *scan)
{
	LOCKED(&scan->lock);

	scan->blind |= is_behind(scan);
}

void first_scan_backdate(struct first_scan *scan, int32_t pid, struct buffer *records)
{
	const struct journal_header *record;
	LOCKED(&scan->lock);

	/* The rings have told all of a process that came later, but for what it inherits. */
	if (!is_behind(scan) || !hashmap_get(&scan->by_pid, pid))
		return;
	if (!records->size || scan->blind || hashmap_get(&scan->changed, pid)) {
		scan->lacking_until = perf_clock_now();
		return;
	}
	for (size_t offset = 0; journal_next(records->data, records->size, &offset, &record) > 0;) {
		struct journal_header *header = (struct journal_header *)record;

		if (record->type == JOURNAL_COMM &&
		    hashmap_get(&scan->changed, ((const struct journal_task *)record)->tid))
			scan->lacking_until = perf_clock_now();
		else
			header->time = MIN(header->time, scan->since);
	}
}

static int add_process(void *context, int32_t pid)
{
	struct first_scan *scan = context;

	if (ARRAY_RESERVE(scan->processes, scan->capacity, scan->count + 1) < 0)
		return -ENOMEM;
	scan->processes[scan->count++] = (struct process){.pid = pid, .busyness = proc_busyness(pid)};
	return 0;
}

static int compare_processes(const void *left, const void *right)
{
	const struct process *a = left, *b = right;

	return COMPARE(b->busyness, a->busyness) ?: COMPARE(a->pid, b->pid);
}

static int list_processes(struct first_scan *scan)
{
	int r = proc_for_each(add_process, scan);

	if (scan->count)
		qsort(scan->processes, scan->count, sizeof(*scan->processes), compare_processes);
	for (size_t i = 0; i < scan->count && r >= 0; i++)
		r = hashmap_put(&scan->by_pid, scan->processes[i].pid, &scan->processes[i]);

	LOCKED(&scan->lock);

	scan->listed = true;
	pthread_cond_broadcast(&scan->progress);
	return r;
}

/* Ends one that was scanned, unless it is NULL, and chooses the next. */
static struct process *next_process(struct first_scan *scan, struct process *done)
{
	LOCKED(&scan->lock);

	if (done) {
		if (done->state == PROCESS_DEMANDED && !--scan->outstanding)
			pthread_cond_broadcast(&scan->progress);
		done->state = PROCESS_DONE;
	}
	while (scan->demanded && scan->demanded->state == PROCESS_DONE)
		scan->demanded = scan->demanded->next_demanded;
	while (scan->next < scan->count && scan->processes[scan->next].state == PROCESS_DONE)
		scan->next++;
	return scan->demanded ?: scan->next < scan->count ? &scan->processes[scan->next] : NULL;
}

/* Its parent may have gone, or changed, before its own turn. */
static int visit_if_new(void *context, int32_t pid)
{
	struct first_scan *scan = context;

	pthread_mutex_lock(&scan->lock);
	bool reused = hashmap_get(&scan->parents, pid);
	pthread_mutex_unlock(&scan->lock);

	return hashmap_get(&scan->by_pid, pid) && !reused ? 0 : scan->visit(scan->context, pid);
}

static void drop_tables(struct first_scan *scan)
{
	scan->demanded = NULL;
	free(TAKE_PTR(scan->processes));
	hashmap_done(&scan->by_pid);
	hashmap_done(&scan->changed);
	hashmap_done(&scan->parents);
}

int first_scan_run(struct first_scan *scan, int (*visit)(void *context, int32_t pid), void *context)
{
	int r = list_processes(scan);

	scan->visit = visit;
	scan->context = context;
	for (struct process *process = NULL; r >= 0 && (process = next_process(scan, process));)
		r = visit(context, process->pid);
	if (r >= 0)
		r = proc_for_each(visit_if_new, scan);

	LOCKED(&scan->lock);

	/* What they would have passed on to their children is known only now. */
	if (r < 0 || (scan->lacking_until && scan->parents.count))
		scan->lacking_until = perf_clock_now();
	scan->ended = true;
	drop_tables(scan);
	pthread_cond_broadcast(&scan->progress);
	return r;
}

/* A child has the mappings of its parent. */
static void demand_with_ancestors(struct first_scan *scan, int32_t pid)
{
	for (int depth = 0; pid && depth < ANCESTORS_MAX; depth++) {
		struct process *process = hashmap_get(&scan->by_pid, pid);

		if (process && process->state == PROCESS_WAITS) {
			process->state = PROCESS_DEMANDED;
			process->next_demanded = scan->demanded;
			scan->demanded = process;
			scan->outstanding++;
		}
		pid = (int32_t)(uintptr_t)hashmap_get(&scan->parents, pid);
	}
}

void first_scan_demand(struct first_scan *scan, const struct code_request *request)
{
	uint64_t deadline = request->deadline - saturating_sub(request->deadline, perf_clock_now()) / 2;
	LOCKED(&scan->lock);

	while (is_behind(scan) && !scan->listed)
		if (!cond_wait_until(&scan->progress, &scan->lock, deadline))
			return;
	for (size_t i = 0; is_behind(scan) && i < request->use_count; i++)
		demand_with_ancestors(scan, request->uses[i].pid);
	while (is_behind(scan) && scan->outstanding)
		if (!cond_wait_until(&scan->progress, &scan->lock, deadline))
			return;
}

int first_scan_describe(struct first_scan *scan, struct time_span window, struct manifest *manifest)
{
	LOCKED(&scan->lock);
	const struct recorded_hole hole = {scan->since, scan->ended ? scan->lacking_until : TIME_NEVER,
					   HOLE_ALL_CPUS, KNOWLEDGE_BIT(KNOWLEDGE_NAMES), HOLE_NO_CODE};

	if (!scan->since || hole.until <= window.from)
		return 0;

	int r = manifest_add_hole(manifest, hole);

	return r < 0 ? r
		     : manifest_warn(manifest,
				     "recording began before all processes were scanned, so some may "
				     "lack their names");
}

int first_scan_new(struct first_scan **result)
{
	struct first_scan *scan = calloc(1, sizeof(*scan));

	if (!scan)
		return -ENOMEM;
	init_urgent_mutex(&scan->lock);
	pthread_cond_init(&scan->progress, NULL);
	*result = scan;
	return 0;
}

void first_scan_free(struct first_scan *scan)
{
	if (scan)
		drop_tables(scan);
	free(scan);
}
