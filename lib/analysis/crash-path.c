#include "lib/analysis/crash-path.h"

/* The stack goes on into the code that makes the report. */
static size_t depth_of_crash(const struct sighting *sighting)
{
	size_t printing = sighting->stack.depth;

	for (size_t depth = sighting->stack.depth; depth > 0; depth--) {
		const struct call *call = &sighting->stack.calls[depth - 1];

		if (!call->function->in_kernel)
			break;
		if (call->kind == CALL_FAULT || call->function->traits & NAME_PANICS)
			return depth;
		if (call->function->traits & NAME_PRINTS)
			printing = depth - 1;
	}
	return printing;
}

struct search {
	struct symbolizer *symbolizer;
	struct crash_path *path;
	size_t count;
	struct flow_event recent[CRASH_BRANCHES];
};

static bool enters_fault(const struct search *search, const struct flow_event *event)
{
	const struct crash_path *path = search->path;

	return event->branch == BRANCH_INTERRUPT && event->time == path->fault->start &&
	       symbolize(search->symbolizer, KERNEL_PID, event->to, event->time)->symbol ==
		       path->fault->function->symbol;
}

static int visit(void *context, size_t cpu_index UNUSED, const struct flow_batch *batch)
{
	struct search *search = context;
	struct crash_path *path = search->path;

	for (const struct flow_event *event = batch->events; event < batch->events + batch->count; event++) {
		if (event->kind != FLOW_RANGE) {
			search->count = 0;
			continue;
		}
		if (enters_fault(search, event)) {
			path->arrival = *event;
			path->branch_count = MIN(search->count, (size_t)CRASH_BRANCHES);
			for (size_t i = 0; i < path->branch_count; i++)
				path->branches[i] = search->recent[(search->count - path->branch_count + i) %
								   CRASH_BRANCHES];
		}
		/* One that goes to 0 and leaves the flow running went through a null pointer. */
		if (event->branch != BRANCH_NONE)
			search->recent[search->count++ % CRASH_BRANCHES] = *event;
	}
	return 0;
}

int crash_path_find(struct reader *reader, struct trigger_state *state, struct crash_path *path,
		    struct error *error)
{
	const struct query *query = state->query;
	const struct manifest *manifest = &query->recording->manifest;
	struct search search = {.symbolizer = reader->symbolizer, .path = path};
	int cpu = manifest_reporting_cpu(manifest);
	size_t cpu_index = recording_cpu_index(query->recording, cpu);

	*path = (struct crash_path){.cpu = cpu};
	if (cpu < 0 || cpu_index == manifest->cpu_count || !query_has_cpu_index(query, cpu_index))
		return 0;

	struct sighting *sighting = &state->cpus[cpu_index].now;

	sighting->stack.depth = depth_of_crash(sighting);
	path->sighting = sighting;
	if (!sighting->stack.depth || sighting->stack.calls[sighting->stack.depth - 1].kind != CALL_FAULT)
		return 0;
	path->fault = &sighting->stack.calls[sighting->stack.depth - 1];

	struct cpu_mask crashed = {0};
	struct query of_cpu = query_all(query->recording);

	cpu_mask_add(&crashed, cpu);
	of_cpu.cpus = &crashed;
	return reader_decode(reader, &of_cpu, &(struct flow_visitor){.context = &search, .visit = visit},
			     error);
}
