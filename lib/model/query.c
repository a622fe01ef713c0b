#include "lib/model/query.h"

#include <stdarg.h>

#include "common/base/text.h"

static bool has_pid(const struct task_filter *filter, struct task_id task)
{
	for (size_t i = 0; i < filter->pid_count; i++)
		if (task.tid == filter->pids[i] || (task.pid == filter->pids[i] && !filter->only_threads))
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

static bool has_cgroup(const struct task_filter *filter, const char *path)
{
	return !filter->cgroups || hashmap_get(filter->cgroups, (uintptr_t)path);
}

bool query_has_task(const struct query *query, const struct task_name *name)
{
	return has_pid(&query->tasks, name->task) && has_comm(&query->tasks, name->comm) &&
	       has_cgroup(&query->tasks, name->membership.cgroup);
}

bool query_has_sample(const struct query *query, const struct perf_sample *sample, struct task_name *name)
{
	task_name_of_sample(query->recording, sample, name);
	return query_has_time(query, sample->origin.time) && query_has_task(query, name);
}

struct phrase {
	char *out;
	size_t size, length;
};

static PRINTF_LIKE(3, 4) void add_words(struct phrase *phrase, const char *separator, const char *format, ...)
{
	va_list arguments;

	if (phrase->length && phrase->length < phrase->size)
		phrase->length += snprintf(phrase->out + phrase->length, phrase->size - phrase->length, "%s",
					   separator);
	if (phrase->length >= phrase->size)
		return;
	va_start(arguments, format);
	phrase->length +=
		vsnprintf(phrase->out + phrase->length, phrase->size - phrase->length, format, arguments);
	va_end(arguments);
}

static void add_times(struct phrase *phrase, const struct query *query)
{
	int64_t from = recording_time(query->recording, query->from);

	if (query->from && query->until == TIME_NEVER && from <= 0)
		add_words(phrase, ", ", "the last %s", TEXT_DURATION(-from));
	else if (query->from)
		add_words(phrase, ", ", "from %s", TEXT_DURATION(from));
	if (query->until != TIME_NEVER)
		add_words(phrase, ", ", "until %s",
			  TEXT_DURATION(recording_time(query->recording, query->until)));
}

const char *query_describe(const struct query *query, char *out, size_t size)
{
	const struct task_filter *tasks = &query->tasks;
	const char *kind = tasks->only_threads ? "thread " : "process or thread ";
	struct phrase phrase = {out, size, 0};

	*out = '\0';
	if (query->cpus)
		add_words(&phrase, "", "some CPUs");
	for (size_t i = 0; i < tasks->pid_count; i++)
		add_words(&phrase, i ? " or " : ", ", "%s%d", i ? "" : kind, tasks->pids[i]);
	for (size_t i = 0; i < tasks->comm_count; i++)
		add_words(&phrase, i ? " or " : ", ", "%s%s", i ? "" : "threads named ", tasks->comms[i]);
	if (tasks->cgroups_text)
		add_words(&phrase, ", ", "%s", tasks->cgroups_text);
	add_times(&phrase, query);
	return out;
}

const char *span_text(const struct recording *recording, struct time_span span, char out[static 80])
{
	if (!span.from)
		return "none";
	if (span.until == recording->manifest.trigger.time)
		snprintf(out, 80, "the last %s", TEXT_DURATION((int64_t)span_length(span)));
	else
		snprintf(out, 80, "%s to %s", TEXT_DURATION(recording_time(recording, span.from)),
			 TEXT_DURATION(recording_time(recording, span.until)));
	return out;
}

int64_t recording_reach(const struct recording *recording, struct time_span window)
{
	uint64_t reach = saturating_sub(MIN(window.until, recording->manifest.trigger.time), window.from);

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
