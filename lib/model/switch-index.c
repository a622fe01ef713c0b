#include "lib/model/switch-index.h"

#include <assert.h>

#include "common/base/search.h"

static int compare_switches(const void *left, const void *right)
{
	const struct switch_in *a = left, *b = right;

	return a->tid != b->tid ? COMPARE(a->tid, b->tid) : COMPARE(a->time, b->time);
}

int switch_index_build(struct switch_index *index, const struct recording *recording, uint64_t since)
{
	size_t capacity = 0;

	assert(!index->items);
	for (size_t i = 0; i < recording->manifest.cpu_count; i++) {
		const struct recording_cpu *cpu = &recording->cpus[i];
		size_t first = recording_switch_at(cpu, since);

		if (ARRAY_RESERVE(index->items, capacity, index->count + cpu->switch_count - first) < 0)
			return -ENOMEM;
		for (const struct task_switch *s = cpu->switches + first;
		     s < cpu->switches + cpu->switch_count; s++)
			if (s->task.tid > 0)
				index->items[index->count++] =
					(struct switch_in){s->task.tid, (uint32_t)i, s->in_time};
	}
	sort_if_needed(index->items, index->count, sizeof(*index->items), compare_switches);
	return 0;
}

static const struct switch_in *item_of(const struct switch_index *index, size_t at, int32_t tid)
{
	return at < index->count && index->items[at].tid == tid ? &index->items[at] : NULL;
}

const struct switch_in *switch_index_after(const struct switch_index *index, int32_t tid, uint64_t time)
{
	const struct switch_in key = {.tid = tid, .time = time};

	return item_of(index, PARTITION_POINT(i, index->count, compare_switches(&index->items[i], &key) <= 0),
		       tid);
}

const struct switch_in *switch_index_next(const struct switch_index *index, const struct switch_in *item)
{
	return item_of(index, (size_t)(item - index->items) + 1, item->tid);
}

void switch_index_done(struct switch_index *index)
{
	free(index->items);
	*index = (struct switch_index){0};
}
