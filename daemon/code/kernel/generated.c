/*
 * A BPF trampoline is announced before its body is written, and a BPF dispatcher is rewritten in place
 * without a word. Either is whole when a poke makes some branch lead into it, so both are copied then.
 */
#include "daemon/code/kernel/generated.h"

#include <poll.h>

#include "common/elf/filter-event.h"
#include "daemon/sys/background-job.h"
#include "daemon/sys/clock.h"

#define QUEUE_MAX (512 * KIB)
/* A trampoline that ftrace calls on its behalf is the target of no poke. */
#define SETTLE_TIME (20 * NSEC_PER_MSEC)
/* Any user can compile filters without end. Past a burst, one is copied in this time. */
#define FILTER_INTERVAL (5 * NSEC_PER_MSEC)

enum { FILTER_BURST = 1000 };
enum { CHANGES_KEPT = 4096, TARGETS_MAX = 4096, TARGET_NAME_SIZE = 64 };
enum { BRANCH_SIZE = 5, OPCODE_CALL = 0xe8, OPCODE_JUMP = 0xe9 };

struct change {
	uint64_t time, start, size;
	bool maps;
};

/* A live BPF trampoline or dispatcher. */
struct target {
	uint64_t start, size, code_id, time;
	bool settled;
	char name[TARGET_NAME_SIZE];
};

struct kernel_generated {
	const struct kernel_copier *copier;
	pthread_mutex_t storing; /* keeps an older copy of a trampoline from replacing a newer one */

	pthread_mutex_t lock;
	struct buffer queue; /* MAP records, whose flags say whether the code is known to be written */
	struct target *targets;
	size_t target_count, target_capacity;
	struct change changes[CHANGES_KEPT]; /* the latest, in a ring */
	size_t change_count;
	uint64_t forgotten_until;
	uint64_t filters_paid_until;
};

static bool is_trampoline(const char *name)
{
	return startswith(name, "bpf_trampoline");
}

static bool is_dispatcher(const char *name)
{
	return startswith(name, "bpf_dispatcher");
}

static void note_change(struct kernel_generated *generated, struct change change)
{
	struct change *slot = &generated->changes[generated->change_count++ % CHANGES_KEPT];

	generated->forgotten_until = MAX(generated->forgotten_until, slot->time);
	*slot = change;
}

static bool changed_after(const struct kernel_generated *generated, const struct kernel_part *part,
			  uint64_t time, bool only_maps)
{
	for (size_t i = 0; i < MIN(generated->change_count, CHANGES_KEPT); i++) {
		const struct change *change = &generated->changes[i];

		if (change->time > time &&
		    (part->start - change->start < change->size ||
		     change->start - part->start < part->size) &&
		    (change->maps || !only_maps))
			return true;
	}
	return generated->forgotten_until > time;
}

/* Keeps the bytes only if nothing has happened to their place since `time`. */
static void read_part(struct kernel_generated *generated, struct kernel_copy *copy, uint64_t time)
{
	kernel_copy_read(generated->copier, copy);
	sideband_rings_drain(generated->copier->rings);

	LOCKED(&generated->lock);

	if (changed_after(generated, &copy->part, time, false) ||
	    sideband_rings_lost_since(generated->copier->rings, time))
		kernel_copy_discard(copy);
}

static struct target *target_at(const struct kernel_generated *generated, uint64_t address)
{
	for (size_t i = 0; i < generated->target_count; i++)
		if (address - generated->targets[i].start < generated->targets[i].size)
			return &generated->targets[i];
	return NULL;
}

static void drop_targets(struct kernel_generated *generated, uint64_t start, uint64_t size, uint64_t before)
{
	for (size_t i = generated->target_count; i-- > 0;)
		if (generated->targets[i].start - start < size && generated->targets[i].time <= before)
			generated->targets[i] = generated->targets[--generated->target_count];
}

static void add_target(struct kernel_generated *generated, const struct kernel_copy *copy, uint64_t time,
		       bool settled)
{
	const struct kernel_part *part = &copy->part;

	if (!(is_trampoline(part->name) || is_dispatcher(part->name)) ||
	    generated->target_count == TARGETS_MAX || changed_after(generated, part, time, false) ||
	    ARRAY_RESERVE(generated->targets, generated->target_capacity, generated->target_count + 1) < 0)
		return;

	struct target *target = &generated->targets[generated->target_count++];

	*target = (struct target){part->start, part->size, copy->code_id, time, settled, ""};
	snprintf(target->name, sizeof(target->name), "%s", part->name);
}

static struct kernel_copy copy_of_map(const struct journal_map *map)
{
	return (struct kernel_copy){{map->kind, map->name, map->start, .size = map->size},
				    .code_id = map->code_id};
}

static struct kernel_copy copy_of_target(const struct target *target)
{
	return (struct kernel_copy){{MAP_KIND_BPF, target->name, target->start, .size = target->size},
				    .code_id = target->code_id};
}

static void enqueue(struct kernel_generated *generated, const struct kernel_copy *copy, uint64_t time,
		    bool whole)
{
	const struct kernel_part *part = &copy->part;
	struct journal_map map = {
		.header = {.type = JOURNAL_MAP, .time = time},
		.kind = part->kind,
		.flags = whole,
		.start = part->start,
		.size = part->size,
		.code_id = copy->code_id,
	};

	if (generated->queue.size < QUEUE_MAX)
		(void)journal_append(&generated->queue, &map, sizeof(map), part->name,
				     strlen(part->name) + 1);
}

static bool may_copy_filter(struct kernel_generated *generated, uint64_t time)
{
	if (generated->filters_paid_until > time + FILTER_BURST * FILTER_INTERVAL)
		return false;
	generated->filters_paid_until = MAX(generated->filters_paid_until, time) + FILTER_INTERVAL;
	return true;
}

static void notice_map(struct kernel_generated *generated, struct journal_map *map)
{
	bool maps = map->header.type == JOURNAL_MAP;

	drop_targets(generated, map->start, map->size, map->header.time);
	note_change(generated, (struct change){map->header.time, map->start, map->size, maps});
	if (!maps || (streq(map->name, FILTER_NAME) && !may_copy_filter(generated, map->header.time)))
		return;
	map->code_id = live_journal_new_code_id(generated->copier->journal);

	struct kernel_copy copy = copy_of_map(map);

	add_target(generated, &copy, map->header.time, !is_trampoline(map->name));
	enqueue(generated, &copy, map->header.time, !is_trampoline(map->name));
}

static struct target *target_of_branch(const struct kernel_generated *generated, uint64_t address,
				       const uint8_t *bytes, size_t size)
{
	int32_t distance;

	if (size != BRANCH_SIZE || (bytes[0] != OPCODE_CALL && bytes[0] != OPCODE_JUMP))
		return NULL;
	memcpy(&distance, bytes + 1, sizeof(distance));
	return target_at(generated, address + BRANCH_SIZE + distance);
}

static void notice_poke(struct kernel_generated *generated, const struct journal_poke *poke)
{
	uint64_t time = poke->header.time;
	struct target *left = target_of_branch(generated, poke->address, poke->bytes, poke->old_size);
	struct target *target =
		target_of_branch(generated, poke->address, poke->bytes + poke->old_size, poke->new_size);

	/* From now on, the half that is no longer used may be written. */
	if (left && is_dispatcher(left->name))
		note_change(generated, (struct change){time, left->start, left->size, false});
	if (!target || time < target->time || (target->settled && !is_dispatcher(target->name)))
		return;

	struct kernel_copy copy = copy_of_target(target);

	if (is_dispatcher(target->name)) {
		target->time = time;
		target->code_id = copy.code_id = live_journal_new_code_id(generated->copier->journal);
		kernel_copy_announce(generated->copier, &copy, JOURNAL_MAP, time);
	}
	target->settled = true;
	enqueue(generated, &copy, target->time, true);
}

bool kernel_generated_notice(struct kernel_generated *generated, struct buffer *records)
{
	const struct journal_header *record;
	LOCKED(&generated->lock);
	size_t before = generated->queue.size;

	for (size_t offset = 0; journal_next(records->data, records->size, &offset, &record) > 0;) {
		struct journal_map *map = (struct journal_map *)record;

		if (record->type == JOURNAL_POKE)
			notice_poke(generated, (const struct journal_poke *)record);
		else if ((record->type == JOURNAL_MAP || record->type == JOURNAL_UNMAP) &&
			 map->pid == KERNEL_PID)
			notice_map(generated, map);
	}
	return generated->queue.size > before;
}

/* Returns false for a trampoline that is only announced. It counts as gone until a later copy succeeds. */
static bool copy_queued(struct kernel_generated *generated, const struct journal_map *map)
{
	CLEANUP(kernel_copy_done) struct kernel_copy copy = copy_of_map(map);
	LOCKED(&generated->storing);
	bool whole = map->flags;

	read_part(generated, &copy, map->header.time);
	if (!whole)
		kernel_copy_discard(&copy);
	kernel_copy_store(generated->copier, &copy);
	return whole;
}

bool kernel_generated_copy(struct kernel_generated *generated)
{
	const struct journal_header *record;
	bool unsettled = false;

	pthread_mutex_lock(&generated->lock);
	CLEANUP(buffer_done) struct buffer queue = generated->queue;
	generated->queue = (struct buffer){0};
	pthread_mutex_unlock(&generated->lock);

	for (size_t offset = 0; journal_next(queue.data, queue.size, &offset, &record) > 0;)
		unsettled |= !copy_queued(generated, (const struct journal_map *)record);
	return unsettled;
}

static void settle_target(struct kernel_generated *generated, const struct target *target)
{
	poll(NULL, 0, (int)(saturating_sub(target->time + SETTLE_TIME, perf_clock_now()) / NSEC_PER_MSEC));

	CLEANUP(kernel_copy_done) struct kernel_copy copy = copy_of_target(target);
	LOCKED(&generated->storing);

	read_part(generated, &copy, target->time);
	if (copy.bytes)
		kernel_copy_store(generated->copier, &copy);
}

void kernel_generated_settle(struct kernel_generated *generated)
{
	CLEANUP(buffer_done) struct buffer list = {0};

	pthread_mutex_lock(&generated->lock);
	for (size_t i = 0; i < generated->target_count; i++)
		if (!generated->targets[i].settled)
			(void)buffer_append(&list, &generated->targets[i], sizeof(struct target));
	pthread_mutex_unlock(&generated->lock);

	for (size_t offset = 0; offset < list.size; offset += sizeof(struct target))
		settle_target(generated, (const struct target *)(list.data + offset));
}

/* Returns false if the part came later than `time`, and so has a record of its own. */
static bool announce_found(struct kernel_generated *generated, const struct kernel_copy *copy, uint64_t time)
{
	LOCKED(&generated->lock);

	if (changed_after(generated, &copy->part, time, true))
		return false;
	drop_targets(generated, copy->part.start, 1, time);
	add_target(generated, copy, time, true);
	kernel_copy_announce(generated->copier, copy, JOURNAL_MAP, time);
	return true;
}

void kernel_generated_rescan(struct kernel_generated *generated, const struct kernel_scan *scan,
			     uint64_t time)
{
	sideband_rings_drain(generated->copier->rings);
	for (size_t i = 0; i < scan->part_count; i++) {
		CLEANUP(kernel_copy_done)
		struct kernel_copy copy = {scan->parts[i],
					   .code_id = live_journal_new_code_id(generated->copier->journal)};

		if (!announce_found(generated, &copy, time))
			continue;
		read_part(generated, &copy, time);
		kernel_copy_store(generated->copier, &copy);
	}
}

bool kernel_generated_has_changed(struct kernel_generated *generated, const struct journal_map *map,
				  const struct digest *image, uint64_t time)
{
	CLEANUP(kernel_copy_done) struct kernel_copy copy = copy_of_map(map);
	CLEANUP(buffer_done) struct buffer fresh = {0};
	struct digest digest;

	read_part(generated, &copy, time);
	if (!copy.bytes)
		return copy.status == CODE_UNREADABLE;
	return kernel_copy_image(&copy, &fresh) < 0 || digest_compute(fresh.data, fresh.size, &digest) < 0 ||
	       !digest_equal(&digest, image);
}

int kernel_generated_new(const struct kernel_copier *copier, struct kernel_generated **result)
{
	struct kernel_generated *generated = calloc(1, sizeof(*generated));

	if (!generated)
		return -ENOMEM;
	generated->copier = copier;
	pthread_mutex_init(&generated->lock, NULL);
	pthread_mutex_init(&generated->storing, NULL);
	*result = generated;
	return 0;
}

void kernel_generated_free(struct kernel_generated *generated)
{
	if (!generated)
		return;
	buffer_done(&generated->queue);
	free(generated->targets);
	free(generated);
}
