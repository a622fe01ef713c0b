/* Who a task was at some time. */
#pragma once

#include "common/base/cgroup-owner.h"
#include "lib/model/recording.h"

#define OUTSIDE_COMM "(outside)"

struct task_name {
	struct task_id task;
	const char *comm; /* not escaped; NULL if unknown */
	struct membership membership;
	bool is_recorder;      /* one of its threads, or its helper */
	struct time_span span; /* in which all of this holds */
	size_t length;
	char text[4 * COMM_SIZE + 16]; /* "sh/124", "idle/0", "(outside)", "?/124" or "?", safe to print */
};

void task_name_at(const struct recording *recording, struct task_id task, uint64_t time,
		  struct task_name *name);

static inline void task_name_of_sample(const struct recording *recording, const struct perf_sample *sample,
				       struct task_name *name)
{
	task_name_at(recording, (struct task_id){sample->origin.pid, sample->origin.tid}, sample->origin.time,
		     name);
}

#define RECORDER_MARK " (the recorder)"

static inline const char *recorder_mark(const struct task_name *name)
{
	return name->is_recorder ? RECORDER_MARK : "";
}

enum { TASK_TAG_MAX = 4 * OWNER_NAME_MAX + 4 };

/*
 * What tells a task from others of its name: its mark, else " [CONTAINER]", else " [SERVICE]" unless the task
 * is named after that, else "". Safe to print. Returns out.
 */
const char *task_tag(const struct task_name *name, char out[static TASK_TAG_MAX]);
#define TASK_TAG(name) task_tag((name), (char[TASK_TAG_MAX]){0})
