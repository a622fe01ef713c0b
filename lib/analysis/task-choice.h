/* From the names that a person types to the filter of a query. */
#pragma once

#include "lib/analysis/reader.h"

/* Each text is a list, joined by commas, or NULL. A task must be in every list that is given. */
struct task_wishes {
	const int32_t *pids;
	size_t pid_count;
	const char *comms;
	const char *cgroups;    /* with their descendants */
	const char *units;      /* ".service" may be left off */
	const char *containers; /* ids or names, or the start of only one */
};

/* Names, each of which it owns. */
struct name_list {
	char **items;
	size_t count, capacity;
};

/* All zeros is an empty one. It must not be moved. */
struct task_choice {
	struct task_filter filter; /* points into the rest, and to the wishes' pids */
	struct name_list comms;
	struct hashmap cgroups;
	char cgroups_text[256];
};

/*
 * Warns, through the reader, of each name that nothing in the recording has, and suggests near ones. Fails if
 * a container is ambiguous, or if cgroups are asked of a recording without any.
 */
int task_choice_make(struct reader *reader, const struct task_wishes *wishes, struct task_choice *choice,
		     struct error *error);
void task_choice_done(struct task_choice *choice);
