/* Gives each moment in which a thread ran to the call that was on top of its stack. */
#include "lib/analysis/profile.h"

struct builder {
	struct profile *profile;
	const char **comms; /* by thread: the name under which the nodes in its calls' `data` lie */
	bool is_of_call;    /* which counts even if it is the idle task's */
	bool is_timed;
	struct call **path;
	size_t path_capacity;
};

static bool in_interrupt(const struct call *call)
{
	while (call && call->kind != CALL_INTERRUPT)
		call = call->parent;
	return call;
}

static struct profile_node *root_of(struct profile *profile, const struct thread *thread)
{
	struct profile_node *node = profile_thread(profile, &thread->name);

	if (!thread->callers_unknown)
		return node;
	return profile_child(profile, node, names_text(&profile->names, NAME_NOTE, "[unknown callers]"));
}

/* Nodes are made only when they get time: with a coarse clock, most calls never do. */
static struct profile_node *node_of_top(struct builder *builder, struct thread *thread)
{
	const char **comm = &builder->comms[thread->index];
	struct profile *profile = builder->profile;
	struct call *call = thread->top;
	size_t count = 0;

	for (struct call *at = call; at && *comm != thread->name.comm; at = at->parent)
		at->data = NULL;
	*comm = thread->name.comm;
	for (; call && !call->data; call = call->parent) {
		if (ARRAY_RESERVE(builder->path, builder->path_capacity, count + 1) < 0)
			return NULL;
		builder->path[count++] = call;
	}

	struct profile_node *node = call ? call->data : root_of(profile, thread);

	while (count--) {
		call = builder->path[count];
		call->data = node = profile_child(profile, node, names_call(&profile->names, call));
	}
	return node;
}

static int spend(void *context, struct thread *thread, struct time_span span, bool halted UNUSED)
{
	struct builder *builder = context;

	if (!builder->is_timed)
		return 0;
	if (thread->name.task.tid == 0 && !builder->is_of_call && !in_interrupt(thread->top))
		return 0;

	struct profile_node *node = node_of_top(builder, thread);

	if (!node)
		return -ENOMEM;
	node->self += span.until - span.from;
	return 0;
}

int profile_of_trace(struct reader *reader, const struct query *query, struct profile *profile,
		     struct error *error)
{
	int r = reader_index_calls(reader, error);

	if (r < 0)
		return r;

	CLEANUP(freep) const char **comms = calloc(calls_thread_count(reader->calls) + 1, sizeof(*comms));
	struct builder builder = {.profile = profile,
				  .comms = comms,
				  .is_of_call = query->call,
				  .is_timed = !query->recording->dated_late};

	r = comms ? reader_replay(reader, query, &(struct call_visitor){.context = &builder, .spend = spend},
				  error)
		  : -ENOMEM;
	free(builder.path);
	return r < 0 ? r : profile_finish(profile);
}
