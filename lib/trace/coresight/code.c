#include "lib/trace/coresight/code.h"
#include "common/base/search.h"

enum { VERSIONS_MAX = 64 };

struct thread_owner {
	struct task_id task;
	uint64_t time;
};

static int compare_owners(const void *left, const void *right)
{
	const struct thread_owner *a = left, *b = right;

	return a->task.tid != b->task.tid ? COMPARE(a->task.tid, b->task.tid) : COMPARE(a->time, b->time);
}

static void add_owner(struct thread_owners *owners, struct task_id task, uint64_t time)
{
	if (task.pid > 0 && task.tid > 0)
		owners->items[owners->count++] = (struct thread_owner){task, time};
}

/* A thread that never left its CPU is in no switch record. */
static int add_named_threads(struct thread_owners *owners, const struct buffer *journal)
{
	const struct journal_header *record;

	for (size_t offset = 0; journal_next(journal->data, journal->size, &offset, &record) > 0;) {
		const struct journal_task *task = (const void *)record;

		if (record->type < JOURNAL_PROCESS || record->type > JOURNAL_COMM)
			continue;
		if (ARRAY_RESERVE(owners->items, owners->capacity, owners->count + 1) < 0)
			return -ENOMEM;
		add_owner(owners, (struct task_id){task->pid, task->tid}, record->time);
	}
	return 0;
}

int thread_owners_init(struct thread_owners *owners, const struct recording *recording)
{
	if (add_named_threads(owners, &recording->journal) < 0)
		return -ENOMEM;
	for (const struct recording_cpu *cpu = recording->cpus;
	     cpu < recording->cpus + recording->manifest.cpu_count; cpu++) {
		if (ARRAY_RESERVE(owners->items, owners->capacity,
				  owners->count + cpu->switch_count + cpu->fragment_count +
					  cpu->sample_count) < 0)
			return -ENOMEM;
		for (size_t i = 0; i < cpu->switch_count; i++)
			add_owner(owners, cpu->switches[i].task, cpu->switches[i].out_time);
		for (size_t i = 0; i < cpu->fragment_count; i++)
			add_owner(owners, cpu->fragments[i].task, cpu->fragments[i].from);
		for (const struct perf_sample *s = cpu->samples; s && s < cpu->samples + cpu->sample_count;
		     s++)
			add_owner(owners, (struct task_id){s->origin.pid, s->origin.tid}, s->origin.time);
	}
	if (owners->count)
		qsort(owners->items, owners->count, sizeof(*owners->items), compare_owners);
	return 0;
}

struct task_id thread_owners_find(const struct thread_owners *owners, int32_t tid, uint64_t time)
{
	const struct thread_owner wanted = {{0, tid}, time};
	size_t at = PARTITION_POINT(i, owners->count, compare_owners(&owners->items[i], &wanted) <= 0);

	if (at > 0 && owners->items[at - 1].task.tid == tid)
		return owners->items[at - 1].task;
	if (at < owners->count && owners->items[at].task.tid == tid)
		return owners->items[at].task;
	return (struct task_id){tid ? TASK_UNKNOWN : 0, tid};
}

void thread_owners_done(struct thread_owners *owners)
{
	free(owners->items);
}

static bool is_same_code(const struct code_region *a, const struct code_region *b)
{
	return a->region.mapping == b->region.mapping ||
	       (a->object && a->object == b->object && a->bias == b->bias);
}

/* Returns a time at which *code held. */
static uint64_t find_version(struct recording *recording, const struct code_question *question,
			     uint64_t address, struct code_region *code)
{
	uint64_t time = question->from;

	code_find(recording, question->pid, address, time, code);

	struct code_region next = *code;

	for (int count = 0; next.region.span.until <= question->until; count++) {
		uint64_t later = next.region.span.until;

		if (question->soon && code->region.mapping)
			break;
		code_find(recording, question->pid, address, later, &next);
		if (count == VERSIONS_MAX ||
		    (next.region.mapping && code->region.mapping && !is_same_code(code, &next))) {
			code->cause = GAP_UNDATED;
			break;
		}
		if (next.region.mapping || !code->region.mapping) {
			*code = next;
			time = later;
		}
	}
	return time;
}

size_t coresight_read_code(struct recording *recording, const struct code_question *question,
			   uint64_t address, uint8_t *bytes, size_t size, struct gap *gap)
{
	struct code_region code;
	struct time_span span;

	*gap = (struct gap){.address = address, .cause = GAP_UNKNOWN_TASK};
	if (question->pid == TASK_UNKNOWN && !is_kernel_address(recording, address))
		return 0;

	uint64_t time = find_version(recording, question, address, &code);

	*gap = (struct gap){address, code.region.mapping, code.cause, false};
	if (code.cause != GAP_NONE)
		return 0;

	/* Near a poke, only the one instruction, so that its neighbours are judged by themselves. */
	for (size = MIN(size, CODE_READ_MAX);; size = sizeof(uint32_t)) {
		int r = code_read(recording, &code, address, time, bytes, size, &span);

		if (r < (int)sizeof(uint16_t)) {
			gap->cause = r < 0 ? GAP_DAMAGED : GAP_NO_CODE;
			return 0;
		}
		if (span.until > question->until || (question->soon && size <= sizeof(uint32_t)))
			return (size_t)r;
		if (size <= sizeof(uint32_t)) {
			gap->cause = GAP_UNDATED;
			return 0;
		}
	}
}
