#include "lib/calls/slices.h"

int call_flow_add(struct call_flow *flow, const struct flow_slice *slice)
{
	struct flow_slice *last = flow->count ? &flow->slices[flow->count - 1] : NULL;

	if (last && last->cpu_index == slice->cpu_index && last->until == slice->from) {
		last->end = slice->end;
		last->until = slice->until;
		return 0;
	}
	if (ARRAY_RESERVE(flow->slices, flow->capacity, flow->count + 1) < 0)
		return -ENOMEM;
	flow->slices[flow->count++] = *slice;
	return 0;
}

int call_flow_keep(void *context, struct thread *thread, const struct executed_range *executed)
{
	struct call_flow *flow = context;
	size_t cpu_index = recording_cpu_index(flow->recording, thread->cpu);

	if (ARRAY_RESERVE(flow->kept, flow->kept_capacity, flow->kept_count + 2) < 0)
		return -ENOMEM;
	if (!flow->kept_count || flow->kept[flow->kept_count - 1].cpu_index != cpu_index)
		flow->kept[flow->kept_count++] = (struct kept_event){
			cpu_index,
			{.kind = FLOW_TASK, .time = executed->range->time, .task = thread->name.task}};
	flow->kept[flow->kept_count++] = (struct kept_event){cpu_index, *executed->range};
	return 0;
}

/* The first pass has seen events up to the slice's end, so the file has changed if there are none. */
static int need_event(struct call_flow *flow, const struct flow_slice *slice)
{
	struct flow_batch batch;

	if (flow->next < flow->end)
		return 0;

	int r = flow_next(flow->flow, slice->cpu_index, &batch);

	if (r <= 0)
		return r ?: -EBADMSG;
	flow->next = batch.events;
	flow->end = batch.events + batch.count;
	return 0;
}

static int begin_slice(struct call_flow *flow, const struct flow_slice *slice, struct flow_batch *batch)
{
	struct flow_event *branch = &flow->opening[1];

	flow_seek(flow->flow, slice->cpu_index, &slice->start->place, &slice->end->place);
	flow->next = flow->end = NULL;
	*branch = (struct flow_event){.time = slice->start->place.time};
	for (flow->position = slice->start->position; flow->position < slice->from;
	     flow->position += flow_event_length(branch)) {
		int r = need_event(flow, slice);

		if (r < 0)
			return r;
		*branch = *flow->next++;
	}
	/* The instructions up to the branch, and that itself, are the caller's. */
	if (branch->kind == FLOW_RANGE) {
		branch->start = branch->from;
		branch->instructions = 0;
	}
	flow->opening[0] = (struct flow_event){.kind = FLOW_TASK, .time = branch->time, .task = slice->task};
	*batch = (struct flow_batch){flow->opening,
				     1 + (slice->with_branch && slice->start->position < slice->from)};
	return 1;
}

int call_flow_next(struct call_flow *flow, size_t *cpu_index, struct flow_batch *batch)
{
	if (flow->next_kept < flow->kept_count) {
		*cpu_index = flow->kept[flow->next_kept].cpu_index;
		*batch = (struct flow_batch){&flow->kept[flow->next_kept++].event, 1};
		return 1;
	}

	bool is_used_up = !flow->begun || flow->position >= flow->slices[flow->begun - 1].until;

	if (is_used_up && flow->begun == flow->count)
		return 0;
	flow->begun += is_used_up;

	const struct flow_slice *slice = &flow->slices[flow->begun - 1];

	*cpu_index = slice->cpu_index;
	if (is_used_up)
		return begin_slice(flow, slice, batch);

	int r = need_event(flow, slice);

	if (r < 0)
		return r;
	batch->events = flow->next;
	while (flow->next < flow->end && flow->position < slice->until)
		flow->position += flow_event_length(flow->next++);
	batch->count = (size_t)(flow->next - batch->events);
	return 1;
}

void call_flow_free(struct call_flow *flow)
{
	if (!flow)
		return;
	flow_free(flow->flow);
	free(flow->slices);
	free(flow->kept);
	free(flow);
}
