/* The samples that a query lets through, one by one: CPU after CPU, or merged by time. */
#pragma once

#include "lib/analysis/reader.h"

/* `visit` returns 0, or a negative errno to stop. */
struct sample_visitor {
	void *context;
	int (*visit)(void *context, int cpu, const struct perf_sample *sample, const struct task_name *task);
};

int list_samples(struct reader *reader, const struct query *query, bool by_time,
		 const struct sample_visitor *visitor, struct error *error);
