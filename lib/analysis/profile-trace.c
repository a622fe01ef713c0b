/* Gives each moment in which a thread ran to the call that was on top of its stack. */
#include "lib/analysis/profile.h"

/* The replay says when a run began only once it has ended, so the first part of each waits until then. */
struct account {
	uint64_t last;
	bool running;
	struct profile_node *first; /* NULL if that part does not count */
	uint64_t first_until;
	const char *comm; /* under which the nodes in its calls' `data` lie */
};

struct builder {
	struct profile *profile;
	const struct query *query;
	struct account *accounts; /* by thread index */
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
	struct profile_node *node = profile_thread(profile, thread->name.comm);

	if (!thread->callers_unknown)
		return node;
	return profile_child(profile, node, names_text(&profile->names, NAME_NOTE, "[unknown callers]"));
}

/* Nodes are made only when they get time: with a coarse clock, most calls never do. */
static struct profile_node *node_of(struct builder *builder, struct thread *thread, struct call *call)
{
	struct account *account = &builder->accounts[thread->index];
	struct profile *profile = builder->profile;
	size_t count = 0;

	for (struct call *at = thread->top; at && account->comm != thread->name.comm; at = at->parent)
		at->data = NULL;
	account->comm = thread->name.comm;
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

static void charge(const struct builder *builder, struct profile_node *node, uint64_t from, uint64_t until)
{
	if (node)
		node->self +=
			saturating_sub(MIN(until, builder->query->until), MAX(from, builder->query->from));
}

/* `top` was the thread's innermost call up to this time. */
static int advance(struct builder *builder, struct thread *thread, struct call *top, uint64_t time)
{
	struct account *account = &builder->accounts[thread->index];
	struct profile_node *node = NULL;

	if (time <= account->last)
		return 0;
	/* In a gap there is no top. */
	if (top && time >= builder->query->from && query_has_cpu(builder->query, thread->cpu) &&
	    query_has_task(builder->query, &thread->name) &&
	    (thread->name.task.tid != 0 || in_interrupt(top)) && !(node = node_of(builder, thread, top)))
		return -ENOMEM;
	if (account->running) {
		charge(builder, node, account->last, time);
	} else {
		account->first = node;
		account->first_until = time;
		account->running = true;
	}
	account->last = time;
	return 0;
}

static int enter(void *context, struct thread *thread, struct call *call)
{
	return advance(context, thread, call->parent, call->start);
}

static int leave(void *context, struct thread *thread, struct call *call)
{
	return advance(context, thread, call, call->end);
}

static int run(void *context, struct thread *thread, struct time_span span)
{
	struct builder *builder = context;
	struct account *account = &builder->accounts[thread->index];
	int r = advance(builder, thread, thread->top, span.until);

	if (account->running)
		charge(builder, account->first, span.from, account->first_until);
	account->running = false;
	return r;
}

int profile_of_trace(struct calls *calls, const struct query *query, struct profile *profile,
		     struct error *error)
{
	CLEANUP(freep) struct account *accounts = calloc(calls_thread_count(calls) + 1, sizeof(*accounts));
	struct builder builder = {.profile = profile, .query = query, .accounts = accounts};
	const struct call_visitor visitor = {.context = &builder, .enter = enter, .leave = leave, .run = run};
	int r = accounts ? calls_replay(calls, &visitor, error) : -ENOMEM;

	free(builder.path);
	return r < 0 ? r : profile_finish(profile);
}
