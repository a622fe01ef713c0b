#include "common/format/journal/history-census.h"

/* The threads that share a pid, until an exec or a reuse of the pid ends them all. */
struct census_process {
	struct census_process *next;
	uint64_t ended;
	bool leader_exited, has_threads;
};

static struct census_process *process_of(struct census *census, const struct journal_task *task)
{
	uint64_t key = history_key(census->history, task->pid);
	struct census_process *process = hashmap_get(&census->processes, key);

	/* A scan finds the same threads that were there before it. */
	if (process && (!starts_space(task) || task->header.type == JOURNAL_PROCESS))
		return process;
	if (process)
		process->ended = task->header.time;
	process = malloc(sizeof(*process));
	if (!process)
		return NULL;
	*process = (struct census_process){.next = census->all_processes, .ended = TIME_NEVER};
	census->all_processes = process;
	return hashmap_put(&census->processes, key, process) < 0 ? NULL : process;
}

static int count_record(struct census *census, const struct journal_task *task)
{
	uint64_t key = history_key(census->history, tid_of(task));
	struct census_thread *thread = hashmap_get(&census->threads, key);
	struct census_process *process = process_of(census, task);
	bool exits = task->header.type == JOURNAL_EXIT;

	if (!process)
		return -ENOMEM;
	if (!thread) {
		thread = calloc(1, sizeof(*thread));
		if (!thread || hashmap_put(&census->threads, key, thread) < 0) {
			free(thread);
			return -ENOMEM;
		}
	}
	if (!exits || !thread->record)
		thread->record = task;
	thread->process = process;
	thread->ended = exits ? task->header.time : TIME_NEVER;
	if (tid_of(task) == task->pid)
		process->leader_exited = exits;
	return 0;
}

static bool thread_lives(const struct census *census, const struct census_thread *thread)
{
	return saturating_add(thread->ended, EXIT_GRACE) >= census->time;
}

int census_take(struct census *census, const struct history *history, struct time_span span)
{
	struct hashmap_entry *entry;
	size_t position = 0;

	*census = (struct census){.history = history, .time = span.until};
	for (size_t i = 0; i < history->events.count; i++) {
		const struct journal_header *record = history->events.records[i];
		const struct journal_task *task = (const void *)record;

		if (is_task(record) && record->time >= span.from && record->time < span.until &&
		    task->pid < FIRST_STAND_IN_PID && count_record(census, task) < 0)
			return -ENOMEM;
	}
	while ((entry = hashmap_next(&census->threads, &position))) {
		struct census_thread *thread = entry->value;

		thread->ended = MIN(thread->ended, thread->process->ended);
		if (thread_lives(census, thread))
			thread->process->has_threads = true;
	}
	return 0;
}

void census_done(struct census *census)
{
	hashmap_done_free(&census->threads);
	hashmap_done(&census->processes);
	while (census->all_processes) {
		struct census_process *process = census->all_processes;

		census->all_processes = process->next;
		free(process);
	}
}

bool census_process_lives(const struct census *census, int32_t pid)
{
	const struct census_process *process =
		hashmap_get(&census->processes, history_key(census->history, pid));

	return pid < FIRST_STAND_IN_PID && (!process || !process->leader_exited || process->has_threads);
}

const struct census_thread *census_thread_of(const struct census *census, const struct journal_task *record)
{
	const struct census_thread *thread =
		hashmap_get(&census->threads, history_key(census->history, tid_of(record)));

	if (!thread || thread->record != record)
		return NULL;
	if (thread_lives(census, thread) || (tid_of(record) == record->pid && thread->process->has_threads))
		return thread;
	return NULL;
}
