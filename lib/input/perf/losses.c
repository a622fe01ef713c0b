#include "lib/input/perf/losses.h"

#include "common/base/search.h"

/* Each fork inherits all of its parent's mappings, so a small file can ask for much. */
enum { STEPS_BASE = 4 << 20, ADDED_BASE = 16 << 20, ADDED_PER_BYTE = 8 };
/* Of the terabyte in which a later exec would put its libraries. */
enum { LOADER_REACH = 64 << 20 };

/* One address space of a process. */
struct life {
	int32_t pid;
	struct time_span span;
	uint64_t first_loss;
	bool executed;                    /* a recorded exec began it */
	const struct journal_map *loader; /* or else the vDSO; may be NULL */
	/* It had called no exec before either of these times. */
	uint64_t by_thread;  /* a second thread was still there, which an exec would have ended */
	uint64_t by_address; /* it ran in code that an exec would have moved, if addresses are random */
};

struct held {
	const struct mapping *mapping;
	const struct linkage *linkage;
	bool pinned; /* nothing but an exec unmaps it */
};

struct judge {
	const struct perf_losses *losses;
	const struct recording_input *code;
	struct history *history;
	struct hashmap lives, linkages;
	struct held *held; /* by the life that is being judged */
	size_t held_count, held_capacity;
	struct buffer added;
	size_t steps_left, added_max;
};

int perf_losses_add(struct perf_losses *losses, struct perf_loss loss, uint64_t records)
{
	if (ARRAY_RESERVE(losses->items, losses->capacity, losses->count + 1) < 0)
		return -ENOMEM;
	losses->items[losses->count++] = loss;
	losses->records = saturating_add(losses->records, records);
	return 0;
}

int perf_losses_add_count(struct perf_losses *losses, const struct perf_event_attr *attr, int32_t cpu,
			  uint64_t records)
{
	losses->counted = saturating_add(losses->counted, records);
	if (!records || !(attr->mmap || attr->mmap2 || attr->comm || attr->task || attr->ksymbol))
		return 0;
	return hashmap_put(&losses->sideband_cpus, (uint32_t)cpu, losses);
}

static bool may_hide_changes(const struct perf_losses *losses, int32_t cpu)
{
	const struct hashmap *cpus = &losses->sideband_cpus;

	if (!losses->counted || losses->counted < losses->records)
		return true;
	return cpu < 0 ? cpus->count > 0
		       : hashmap_get(cpus, (uint32_t)cpu) || hashmap_get(cpus, (uint32_t)-1);
}

static int compare_losses(const void *a, const void *b)
{
	return COMPARE(((const struct perf_loss *)a)->span.from, ((const struct perf_loss *)b)->span.from);
}

void perf_losses_finish(struct perf_losses *losses)
{
	struct perf_loss *items = losses->items;
	size_t kept = 0;

	if (losses->count)
		qsort(items, losses->count, sizeof(*items), compare_losses);
	for (size_t i = 0; i < losses->count; i++) {
		if (!may_hide_changes(losses, items[i].cpu))
			continue;
		if (kept && items[i].span.from <= items[kept - 1].span.until)
			items[kept - 1].span.until = MAX(items[kept - 1].span.until, items[i].span.until);
		else
			items[kept++] = items[i];
	}
	losses->count = kept;
}

void perf_losses_done(struct perf_losses *losses)
{
	free(losses->items);
	hashmap_done(&losses->sideband_cpus);
	*losses = (struct perf_losses){0};
}

/* The first moment from `time` on in which records were lost, or TIME_NEVER. */
static uint64_t next_loss(const struct perf_losses *losses, uint64_t time)
{
	size_t next = PARTITION_POINT(i, losses->count, losses->items[i].span.until <= time);

	return next < losses->count ? MAX(time, losses->items[next].span.from) : TIME_NEVER;
}

static void judge_done(struct judge *judge)
{
	history_free(judge->history);
	hashmap_done_free(&judge->lives);
	hashmap_done_free(&judge->linkages);
	free(judge->held);
	buffer_done(&judge->added);
}

static int spend(struct judge *judge, size_t steps)
{
	judge->steps_left = saturating_sub(judge->steps_left, steps);
	return judge->steps_left && judge->added.size < judge->added_max ? 0 : -E2BIG;
}

/* *result is NULL if no records were lost in that life. */
static int get_life(struct judge *judge, int32_t pid, uint64_t time, struct life **result)
{
	struct time_span span = history_life(judge->history, pid, time);
	uint64_t key = (span.from << 32 | span.from >> 32) ^ (uint32_t)pid * 0x9e3779b97f4a7c15;
	uint64_t first_loss = next_loss(judge->losses, span.from);
	struct life *life = NULL;

	if (first_loss < span.until &&
	    !HASHMAP_FIND(&judge->lives, key, life, life->pid == pid && life->span.from == span.from)) {
		life = malloc(sizeof(*life));
		if (!life || hashmap_put(&judge->lives, key, life) < 0) {
			free(life);
			return -ENOMEM;
		}
		*life = (struct life){.pid = pid, .span = span, .first_loss = first_loss};
	}
	*result = life;
	return 0;
}

/* The kernel maps these during an exec, right after the program. */
static void note_loader(struct life *life, const struct journal_map *map)
{
	if ((map->kind == MAP_KIND_VDSO || startswith(basename(map->name), "ld-")) &&
	    (!life->loader || map->header.time < life->loader->header.time))
		life->loader = map;
}

static int find_lives(struct judge *judge, const struct buffer *journal)
{
	const struct journal_header *record;
	size_t offset = 0;
	int r = 0;

	while (r >= 0 && journal_next(journal->data, journal->size, &offset, &record) > 0) {
		const struct journal_map *map = (const void *)record;
		struct life *life = NULL;

		if (record->type == JOURNAL_FORK || record->type == JOURNAL_EXEC)
			r = get_life(judge, ((const struct journal_task *)record)->pid, record->time, &life);
		else if (record->type == JOURNAL_MAP)
			r = get_life(judge, map->pid, record->time, &life);
		if (life && record->type == JOURNAL_MAP)
			note_loader(life, map);
		else if (life && record->type == JOURNAL_EXEC)
			life->executed = true;
	}
	return r;
}

/* Lower ones are the linker's, or those of a 32-bit process, which has few to choose from. */
static bool may_be_random(const struct journal_map *map)
{
	return map->start > UINT32_MAX && (map->kind == MAP_KIND_FILE || map->kind == MAP_KIND_VDSO);
}

/* Where x86-64 and arm64 put programs and libraries when address randomisation is off. */
static bool is_default_address(uint64_t address)
{
	uint64_t top = address >> 24;

	return top == 0x555555 || top == 0x7ffff7 || top == 0x155555 || top == 0xaaaaaa || top == 0xfffff7;
}

/* Whether it belongs to the exec that began the life. Libraries go just below their loader. */
static bool is_first_programs(const struct judge *judge, const struct life *life,
			      const struct journal_map *map)
{
	return history_is_executable(judge->history, map) ||
	       (life->loader && life->loader->start - map->start < LOADER_REACH && life->executed);
}

static bool is_in_old_code(const struct judge *judge, const struct life *life, uint64_t address,
			   uint64_t time)
{
	struct region region;

	history_find(judge->history, life->pid, address, time, &region);

	const struct journal_map *map = region.mapping ? region.mapping->map : NULL;

	return map && may_be_random(map) &&
	       (map->header.time < life->first_loss || is_first_programs(judge, life, map));
}

static void hear_sample(const struct judge *judge, struct life *life, const struct perf_sample *sample)
{
	uint64_t time = sample->origin.time;
	struct time_span named;

	if (time >= life->by_thread && sample->origin.tid != life->pid &&
	    history_comm(judge->history, sample->origin.tid, time, &named) && named.from >= life->span.from &&
	    named.from < life->first_loss)
		life->by_thread = time + 1;
	if (time >= life->by_address && is_in_old_code(judge, life, sample->ip, time))
		life->by_address = time + 1;
	for (size_t i = sample_user_part(sample) + 1; i < sample->chain_count && time >= life->by_address;
	     i++)
		if (is_in_old_code(judge, life, sample->chain[i], time))
			life->by_address = time + 1;
}

static int hear_samples(struct judge *judge, const struct perf_layout *layout, const struct buffer *samples)
{
	const struct perf_event_header *record;
	struct perf_sample sample;
	struct life *life;
	size_t offset = 0;

	while (perf_record_next(samples->data, samples->size, &offset, &record) > 0) {
		if (perf_parse_sample(layout, record, &sample) < 0 || sample.origin.pid <= 0 ||
		    sample.origin.time < judge->losses->items->span.from)
			continue;
		if (get_life(judge, sample.origin.pid, sample.origin.time, &life) < 0)
			return -ENOMEM;
		if (life)
			hear_sample(judge, life, &sample);
	}
	return 0;
}

/* NULL without memory. */
static const struct linkage *get_linkage(struct judge *judge, const struct journal_map *map)
{
	static const struct linkage none;
	const struct binary *binary = perf_code_binary(judge->code, map->code_id);
	struct linkage *linkage = hashmap_get(&judge->linkages, map->code_id);

	if (!binary || linkage)
		return linkage ?: &none;
	linkage = binary_linkage(binary, map->name);
	if (linkage && hashmap_put(&judge->linkages, map->code_id, linkage) < 0) {
		free(linkage);
		return NULL;
	}
	return linkage;
}

static int hold(void *context, const struct mapping *mapping)
{
	struct judge *judge = context;
	const struct journal_map *map = mapping->map;
	const struct linkage *linkage = get_linkage(judge, map);

	if (!linkage || ARRAY_RESERVE(judge->held, judge->held_capacity, judge->held_count + 1) < 0)
		return -ENOMEM;
	judge->held[judge->held_count++] = (struct held){mapping, linkage, false};
	return spend(judge, 1);
}

static bool is_pinned(const struct judge *judge, const struct held *held, const struct hashmap *needed)
{
	const struct journal_map *map = held->mapping->map;

	if (map->kind != MAP_KIND_FILE)
		return map->kind == MAP_KIND_VDSO || map->kind == MAP_KIND_SPECIAL ||
		       map->kind == MAP_KIND_KERNEL || map->kind == MAP_KIND_MODULE;
	return held->linkage->is_program || hashmap_get(needed, held->linkage->name) ||
	       history_is_executable(judge->history, map);
}

/* dlclose() unloads neither the program nor the libraries that it is linked with. */
static int find_pinned(struct judge *judge)
{
	struct hashmap needed = {0};
	int r = 0;

	for (bool more = true; more && r >= 0;) {
		size_t known = needed.count;

		for (struct held *held = judge->held; held < judge->held + judge->held_count && r >= 0;
		     held++) {
			if (held->pinned || (r = spend(judge, 1)) < 0 || !is_pinned(judge, held, &needed))
				continue;
			held->pinned = true;
			r = spend(judge, held->linkage->needed_count);
			for (size_t i = 0; i < held->linkage->needed_count && r >= 0; i++)
				r = hashmap_put(&needed, held->linkage->needed[i], held);
		}
		more = needed.count > known;
	}
	hashmap_done(&needed);
	return r;
}

/* Covers what is left of it at that time. */
static int end_mapping(struct judge *judge, int32_t pid, const struct mapping *mapping, uint64_t time)
{
	uint64_t end = saturating_add(mapping->map->start, mapping->map->size);
	struct region region;
	int r = 0;

	for (uint64_t address = mapping->map->start; address < end && r >= 0; address = region.end) {
		history_find(judge->history, pid, address, time, &region);

		const struct journal_map cover = {
			.header = {.type = pid == KERNEL_PID ? JOURNAL_UNMAP : JOURNAL_MAP, .time = time},
			.pid = pid,
			.kind = MAP_KIND_SPECIAL,
			.start = address,
			.size = region.end - address,
			.offset = address,
		};

		r = spend(judge, 1);
		if (r >= 0 && region.mapping == mapping)
			r = journal_append(&judge->added, &cover, sizeof(cover), LOST_MAP_NAME,
					   sizeof(LOST_MAP_NAME));
	}
	return r;
}

static int judge_life(struct judge *judge, const struct life *life)
{
	const struct time_span span = {life->first_loss, life->span.until};
	bool randomised = true;

	judge->held_count = 0;

	int r = history_mappings(judge->history, life->pid, span, hold, judge);

	/* A kernel thread has none, and keeps its name. */
	if (r < 0 || !judge->held_count || (r = find_pinned(judge)) < 0)
		return r;
	for (size_t i = 0; i < judge->held_count; i++)
		randomised = randomised && !is_default_address(judge->held[i].mapping->map->start);

	uint64_t no_exec_until = MAX(life->by_thread, randomised ? life->by_address : 0);

	for (const struct held *held = judge->held; held < judge->held + judge->held_count && r >= 0;
	     held++) {
		const struct journal_map *map = held->mapping->map;
		uint64_t sure_until = MAX(map->header.time, held->pinned ? no_exec_until : 0);
		uint64_t end = next_loss(judge->losses, MAX(span.from, sure_until));
		/* After an exec, nothing would run at a random address that was chosen before it. */
		bool holds = held->pinned && (life->pid == KERNEL_PID || (randomised && may_be_random(map)));

		if (!holds && end < span.until)
			r = end_mapping(judge, life->pid, held->mapping, end);
	}

	const struct journal_task nameless = {
		.header = {.type = JOURNAL_COMM,
			   .time = next_loss(judge->losses, MAX(span.from, no_exec_until))},
		.pid = life->pid,
		.tid = life->pid,
	};

	if (r < 0 || life->pid == KERNEL_PID || nameless.header.time >= span.until)
		return r;
	return journal_append(&judge->added, &nameless, sizeof(nameless), NULL, 0);
}

int perf_losses_apply(const struct perf_losses *losses, const struct perf_queues *queues,
		      const struct perf_layout *layout, const struct recording_input *code,
		      struct buffer *journal)
{
	CLEANUP(judge_done)
	struct judge judge = {.losses = losses,
			      .code = code,
			      .steps_left = STEPS_BASE + journal->size,
			      .added_max = ADDED_BASE + ADDED_PER_BYTE * journal->size};
	const struct hashmap_entry *entry;

	if (!losses->count || !journal->size)
		return 0;

	int r = history_new(journal->data, journal->size, &judge.history);

	if (r >= 0)
		r = find_lives(&judge, journal);
	for (size_t i = 0; i < queues->count && r >= 0; i++)
		r = hear_samples(&judge, layout, &queues->all[i]->samples);
	for (size_t position = 0; r >= 0 && (entry = hashmap_next(&judge.lives, &position));)
		r = judge_life(&judge, entry->value);
	history_free(TAKE_PTR(judge.history));
	if (r != -E2BIG)
		return r < 0 || !judge.added.size
			       ? r
			       : buffer_append(journal, judge.added.data, judge.added.size);

	const struct journal_span all = {.header = {.type = JOURNAL_LOST, .time = losses->items->span.from},
					 .until = TIME_NEVER,
					 .cpu = -1};

	return journal_append(journal, &all, sizeof(all), NULL, 0);
}
