#include "lib/model/query.h"

static bool has_pid(const struct task_filter *filter, struct task_id task)
{
	for (size_t i = 0; i < filter->pid_count; i++)
		if (task.pid == filter->pids[i] || task.tid == filter->pids[i])
			return true;
	return !filter->pid_count;
}

static bool has_comm(const struct task_filter *filter, const char *comm)
{
	/* The kernel cuts names short, so a longer one matches by what is left of it. */
	for (size_t i = 0; comm && i < filter->comm_count; i++)
		if (strncmp(comm, filter->comms[i], COMM_SIZE - 1) == 0)
			return true;
	return !filter->comm_count;
}

bool query_has_task(const struct query *query, const struct task_name *name)
{
	return has_pid(&query->tasks, name->task) && has_comm(&query->tasks, name->comm);
}

bool query_has_sample(const struct query *query, const struct perf_sample *sample, struct task_name *name)
{
	const struct perf_origin *origin = &sample->origin;

	task_name_at(query->recording, (struct task_id){origin->pid, origin->tid}, origin->time, name);
	return query_has_time(query, origin->time) && query_has_task(query, name);
}

int64_t recording_reach(const struct recording *recording, struct time_span window)
{
	uint64_t reach = saturating_sub(recording->manifest.trigger.time, window.from);

	return window.from ? (int64_t)MIN(reach, (uint64_t)INT64_MAX) : 0;
}

size_t recording_cpu_index(const struct recording *recording, int cpu)
{
	const struct manifest *manifest = &recording->manifest;
	size_t index = 0;

	while (index < manifest->cpu_count && manifest->cpus[index].cpu != cpu)
		index++;
	return index;
}

struct task_id recording_switched_task(const struct recording *recording, const struct recording_cpu *cpu,
				       size_t index)
{
	const struct task_switch *change = &cpu->switches[index];

	/* Only the task before says that it began. It is out of scope, so nothing would say that it ended. */
	if (recording->manifest.recorder.scope && index && index + 1 == cpu->switch_count &&
	    change->in_time == change->out_time)
		return (struct task_id){TASK_UNKNOWN, TASK_UNKNOWN};
	return change->task;
}
