#include "lib/analysis/profile.h"

#include <assert.h>

#include "lib/analysis/samples/busy.h"
#include "lib/model/samples.h"

struct profile_node *profile_child(struct profile *profile, struct profile_node *parent,
				   const struct name *name)
{
	if (!parent || !name)
		return NULL;

	uint64_t key = (uintptr_t)parent * 0x9e3779b97f4a7c15 + (uint64_t)name->id * 0x100000001b3;
	struct profile_node *node;

	if (HASHMAP_FIND(&profile->nodes, key, node, node->parent == parent && node->name == name))
		return node;
	node = malloc(sizeof(*node));
	if (!node || hashmap_put(&profile->nodes, key, node) < 0) {
		free(node);
		return NULL;
	}
	*node = (struct profile_node){.name = name, .parent = parent, .sibling = parent->child};
	return parent->child = node;
}

struct profile_node *profile_thread(struct profile *profile, const struct task_name *task)
{
	return profile_child(profile, &profile->root, names_thread(&profile->names, task));
}

struct profile_node *profile_tagged_thread(struct profile *profile, const struct task_name *task)
{
	return profile_child(profile, profile_thread(profile, task),
			     names_text(&profile->names, NAME_NOTE, TASK_TAG(task)));
}

struct profile_node *profile_add_stack(struct profile *profile, struct profile_node *parent,
				       const struct recording *recording, const struct frame *frames,
				       size_t count, uint64_t weight)
{
	struct profile_node *node = parent;

	while (count--)
		node = profile_child(profile, node, names_frame(&profile->names, recording, &frames[count]));
	if (node) {
		node->self += weight;
		node->self_samples++;
	}
	return node;
}

int profile_set_example(struct profile_node *node, const struct perf_sample *sample, uint64_t weight)
{
	free(node->example);
	node->example = sample_copy(sample);
	node->example_weight = weight;
	return node->example ? 0 : -ENOMEM;
}

struct sampling {
	struct reader *reader;
	const struct query *query;
	struct profile *profile;
};

static int add_sample(void *context, const struct busy_sample *busy)
{
	const struct sampling *sampling = context;
	struct profile *profile = sampling->profile;

	if (!profile_add_stack(profile, profile_thread(profile, &busy->task), sampling->query->recording,
			       busy->frames, busy->frame_count, busy->weight))
		return -ENOMEM;
	return 0;
}

static int add_cpu(void *context, const struct recording_cpu *cpu)
{
	const struct sampling *sampling = context;

	return busy_samples_visit(sampling->reader, sampling->query, cpu, add_sample, context);
}

int profile_of_samples(struct reader *reader, const struct query *query, struct profile *profile)
{
	int r = reader_visit_cpus(reader, query, STREAM_SAMPLES, add_cpu,
				  &(struct sampling){reader, query, profile});

	return r < 0 ? r : profile_finish(profile);
}

const struct profile_node *profile_thread_of(const struct profile_node *node)
{
	assert(node->parent);
	while (node->parent->parent)
		node = node->parent;
	return node;
}

const struct profile_node *profile_next(const struct profile_node *node, bool descend)
{
	if (descend && node->child)
		return node->child;
	while (node && !node->sibling)
		node = node->parent;
	return node ? node->sibling : NULL;
}

static int compare_backwards(const void *a, const void *b)
{
	const struct name *x = (*(struct profile_node *const *)a)->name;
	const struct name *y = (*(struct profile_node *const *)b)->name;
	int order = x == y ? 0 : strcmp(y->text, x->text);

	return order ? order : COMPARE(y->kind, x->kind);
}

/* Without recursion, because a stack may be as deep as its trace is long. */
static void sum_totals(struct profile_node *node)
{
	while (node) {
		while (node->child)
			node = node->child;
		for (; node; node = node->parent) {
			node->total += node->self;
			node->samples += node->self_samples;
			if (node->parent) {
				node->parent->total += node->total;
				node->parent->samples += node->samples;
			}
			if (node->sibling)
				break;
		}
		node = node ? node->sibling : NULL;
	}
}

int profile_finish(struct profile *profile)
{
	CLEANUP(freep)
	struct profile_node **nodes = calloc(profile->nodes.count + 1, sizeof(struct profile_node *));
	size_t count = 0, position = 0;

	assert(!profile->root.total);
	if (!nodes)
		return -ENOMEM;
	for (struct hashmap_entry *entry; (entry = hashmap_next(&profile->nodes, &position)); count++) {
		nodes[count] = entry->value;
		nodes[count]->parent->child = NULL;
	}
	qsort(nodes, count, sizeof(struct profile_node *), compare_backwards);
	for (size_t i = 0; i < count; i++) {
		nodes[i]->sibling = nodes[i]->parent->child;
		nodes[i]->parent->child = nodes[i];
	}
	sum_totals(&profile->root);
	return 0;
}

void profile_done(struct profile *profile)
{
	size_t position = 0;

	for (struct hashmap_entry *entry; (entry = hashmap_next(&profile->nodes, &position));)
		free(((struct profile_node *)entry->value)->example);
	hashmap_done_free(&profile->nodes);
	names_done(&profile->names);
}
