/* How long a function takes, and why its slowest call was slow. */
#pragma once

#include "lib/analysis/calls/causes.h"
#include "lib/analysis/calls/list.h"

struct studied_call {
	const struct call_record *record; /* NULL if there is no such call */
	struct call_profile profile;
	struct cause causes[CAUSES_MAX];
	/* By cause: who had the CPU for the longest stretch of a preemption. Its length is 0 if none is
	 * known. */
	struct task_name rivals[CAUSES_MAX];
	size_t cause_count;
};

/* All zeros is an empty one. The median has no causes. */
struct function_study {
	struct call_list list;
	struct call_ranking ranking;
	struct studied_call median, slowest, longest_cut;
};

/* Fails as call_list_find() does. */
int function_study_make(struct reader *reader, const struct query *query, struct call_subject subject,
			struct function_study *study, struct error *error);
void function_study_done(struct function_study *study);
