#include "lib/analysis/profile.h"

#include "lib/analysis/samples/hot-stacks.h"

struct profile_node *profile_child(struct profile *profile, struct profile_node *parent,
				   const struct name *name)
{
	if (!parent || !name)
		return NULL;

	uint64_t key = (uintptr_t)parent * 0x9e3779b97f4a7c15 + (uint64_t)name->id * 0x100000001b3;
	struct profile_node *node;

	while ((node = hashmap_get(&profile->nodes, key)) && (node->parent != parent || node->name != name))
		key++;
	if (node)
		return node;
	node = malloc(sizeof(*node));
	if (!node || hashmap_put(&profile->nodes, key, node) < 0) {
		free(node);
		return NULL;
	}
	*node = (struct profile_node){.name = name, .parent = parent, .sibling = parent->child};
	return parent->child = node;
}

static int add_sample(struct profile *profile, const struct reading *reading,
		      const struct perf_sample *sample, const struct task_name *task, uint64_t weight)
{
	struct profile_node *node =
		profile_child(profile, &profile->root, names_thread(&profile->names, task->comm));
	struct frame frames[FRAMES_MAX];

	for (size_t i = sound_frames(reading, sample, frames); i--;)
		node = profile_child(profile, node,
				     names_frame(&profile->names, reading->recording, &frames[i]));
	if (!node)
		return -ENOMEM;
	node->self += weight;
	node->self_samples++;
	return 0;
}

int profile_add_samples(struct profile *profile, const struct reading *reading)
{
	uint64_t since = shares_since(reading);
	struct task_name task;

	for (size_t i = 0; i < reading->recording->manifest.cpu_count; i++) {
		const struct recording_cpu *cpu = &reading->recording->cpus[i];

		for (size_t n = 0; query_has_cpu_index(&reading->query, i) && n < cpu->sample_count; n++) {
			uint64_t weight = busy_weight(reading, since, cpu, &cpu->samples[n], &task);

			if (weight && add_sample(profile, reading, &cpu->samples[n], &task, weight) < 0)
				return -ENOMEM;
		}
	}
	return 0;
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

int profile_build(struct profile *profile, struct reading *reading, struct calls *calls)
{
	int r = calls ? profile_add_trace(profile, reading, calls) : profile_add_samples(profile, reading);

	return r < 0 ? r : profile_finish(profile);
}

void profile_done(struct profile *profile)
{
	hashmap_done_free(&profile->nodes);
	names_done(&profile->names);
}
