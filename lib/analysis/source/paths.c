#include "lib/analysis/source/paths.h"

#include "lib/calls/blocks.h"

enum { STEPS_MAX = 32 << 20 };

/* A call that is being recorded. */
struct open_path {
	struct path *path;
	unsigned depth, left_out; /* the thread's, once it was entered */
	/* What has run of a leg that an interrupt has cut. Its `from` is where that goes on. */
	struct leg begun;
};

struct thread_paths {
	struct open_path *open; /* outermost first */
	size_t count, capacity;
	unsigned depth, left_out; /* how many real calls its stack has, and how many that are left out */
};

/* A block's `data`. */
struct block_legs {
	struct leg rest; /* after the last branch; it may have no instructions */
	size_t count;
	uint32_t legs[];
};

struct numbered_place {
	const void *code;
	uint64_t offset;
	uint32_t number;
};

struct recorder {
	struct paths *paths;
	struct blocks blocks;
	struct thread_paths *threads;
	size_t thread_count, steps;
	struct hashmap wanted, places, legs;
	bool ran_short;
};

static void recorder_done(struct recorder *recorder)
{
	for (size_t i = 0; recorder->threads && i < recorder->thread_count; i++)
		free(recorder->threads[i].open);
	free(recorder->threads);
	blocks_done(&recorder->blocks);
	hashmap_done(&recorder->wanted);
	hashmap_done_free(&recorder->places);
	hashmap_done(&recorder->legs);
}

void paths_done(struct paths *paths)
{
	for (size_t i = 0; i < paths->count; i++)
		free(paths->all[i].steps);
	free(paths->all);
	free(paths->legs);
	free(paths->decisions);
	free(paths->site_calls);
	*paths = (struct paths){0};
}

static uint32_t number_place(struct recorder *recorder, const struct leg *leg, uint64_t address)
{
	const struct code_region *region =
		symbolizer_code(recorder->paths->reader->symbolizer, leg->pid, address, leg->range.time);
	const struct numbered_place wanted = {region->object, address - region->bias,
					      (uint32_t)recorder->paths->site_count};
	uint64_t key = wanted.offset * 0x9e3779b97f4a7c15 + (uintptr_t)wanted.code;
	struct numbered_place *place;

	if (HASHMAP_FIND(&recorder->places, key, place,
			 place->code == wanted.code && place->offset == wanted.offset))
		return place->number;
	if (!(place = malloc(sizeof(*place))) || hashmap_put(&recorder->places, key, place) < 0) {
		recorder->ran_short = true;
		free(place);
		return 0;
	}
	*place = wanted;
	return (uint32_t)recorder->paths->site_count++;
}

static uint32_t number_leg(struct recorder *recorder, struct leg leg)
{
	struct paths *paths = recorder->paths;

	leg.entry = number_place(recorder, &leg, leg.range.start);
	leg.site = number_place(recorder, &leg, leg.range.from);

	uint64_t key = ((uint64_t)leg.entry << 31 | leg.site) << 1 | leg.taken;
	size_t known = (size_t)hashmap_get(&recorder->legs, key);

	if (known)
		return (uint32_t)known - 1;
	if (ARRAY_RESERVE(paths->legs, paths->leg_capacity, paths->leg_count + 1) < 0 ||
	    hashmap_put(&recorder->legs, key, (void *)(paths->leg_count + 1)) < 0) {
		recorder->ran_short = true;
		return 0;
	}
	paths->legs[paths->leg_count] = leg;
	return (uint32_t)paths->leg_count++;
}

static struct block_legs *cut_into_legs(struct recorder *recorder, const struct block *block,
					const struct function *function)
{
	struct block_legs *made = malloc(sizeof(*made) + block->count * sizeof(*made->legs));
	struct leg leg = {.range = block->range, .pid = block->pid, .function = function};

	if (!made)
		return NULL;
	made->count = leg.range.instructions = 0;
	for (const struct block_instruction *at = block->instructions;
	     at < block->instructions + block->count; at++) {
		leg.range.from = block->range.start + at->offset;
		leg.range.size = at->size;
		leg.range.branch = at->branch;
		leg.range.instructions++;
		if (at->branch == BRANCH_NONE)
			continue;
		leg.taken = leg.range.from == block->range.from;
		made->legs[made->count++] = number_leg(recorder, leg);
		leg.range.start = leg.range.from + at->size;
		leg.range.instructions = 0;
	}
	leg.taken = false;
	made->rest = leg;
	return made;
}

static int add_step(struct recorder *recorder, const struct thread_paths *own, struct open_path *open,
		    uint32_t leg)
{
	struct path *path = open->path;

	if (++recorder->steps > STEPS_MAX)
		return -E2BIG;
	if (recorder->ran_short || ARRAY_RESERVE(path->steps, path->capacity, path->count + 1) < 0)
		return -ENOMEM;
	path->steps[path->count++] = (struct step){.leg = leg, .depth = (uint16_t)(own->depth - open->depth)};
	path->instructions += recorder->paths->legs[leg].range.instructions;
	return 0;
}

static int end_begun_leg(struct recorder *recorder, const struct thread_paths *own, struct open_path *open)
{
	if (!open->begun.range.instructions)
		return 0;

	uint32_t leg = number_leg(recorder, open->begun);

	open->begun.range.instructions = 0;
	return add_step(recorder, own, open, leg);
}

static struct leg joined(const struct leg *first, struct leg second)
{
	if (first->range.instructions) {
		second.range.start = first->range.start;
		second.range.instructions += first->range.instructions;
	}
	return second;
}

static int add_block(struct recorder *recorder, const struct thread_paths *own, struct open_path *open,
		     const struct block *block)
{
	const struct block_legs *legs = block->data;
	struct leg *begun = &open->begun;
	int r = begun->range.from + begun->range.size == block->range.start
			? 0
			: end_begun_leg(recorder, own, open);

	for (size_t i = 0; i < legs->count && r >= 0; i++) {
		uint32_t leg = legs->legs[i];

		if (begun->range.instructions)
			leg = number_leg(recorder, joined(begun, recorder->paths->legs[leg]));
		begun->range.instructions = 0;
		r = add_step(recorder, own, open, leg);
	}
	if (legs->rest.range.instructions)
		*begun = joined(begun, legs->rest);
	open->path->stopped_at = block->range.branch == BRANCH_INTERRUPT ? block->range.from : 0;
	return r;
}

static int execute(void *context, struct thread *thread, const struct executed_range *executed)
{
	struct recorder *recorder = context;
	const struct thread_paths *own = &recorder->threads[thread->index];
	const struct call *real = thread->top;
	int r = 0;

	if (!own->count || executed->in_thunk || own->open[own->count - 1].left_out != own->left_out)
		return 0;

	struct block *block = blocks_get(&recorder->blocks, thread->name.task.pid, executed->range);

	while (real->function->is_inlined)
		real = real->parent;
	if (!block || (!block->data && !(block->data = cut_into_legs(recorder, block, real->function))) ||
	    recorder->ran_short)
		return -ENOMEM;
	for (size_t i = own->count; r >= 0 && i-- > 0 && own->open[i].left_out == own->left_out;)
		r = add_block(recorder, own, &own->open[i], block);
	return r;
}

static bool is_left_out(const struct call *call)
{
	return call_kind_interrupts(call->kind) || call->kind == CALL_SIGNAL ||
	       call->function->role == ROLE_SCHEDULER || call->function->traits & NAME_PREEMPTS;
}

static int change_depth(struct recorder *recorder, struct thread_paths *own, const struct call *call,
			int change)
{
	int r = 0;

	for (size_t i = own->count; r >= 0 && i-- > 0 && own->open[i].left_out == own->left_out;) {
		struct path *path = own->open[i].path;

		if (change < 0 || !is_left_out(call))
			r = end_begun_leg(recorder, own, &own->open[i]);
		else if (call->kind != CALL_FUNCTION)
			path->interruptions++;
		else if (path->count)
			path->steps[path->count - 1].then_preempted = call->function->traits & NAME_PREEMPTS;
		if (call->function->role == ROLE_SYSCALL_HANDLER && !path->handler && path->record->event)
			path->handler = call->function;
	}
	own->depth += change;
	own->left_out += is_left_out(call) ? change : 0;
	return r;
}

static int enter(void *context, struct thread *thread, struct call *call)
{
	struct recorder *recorder = context;
	struct thread_paths *own = &recorder->threads[thread->index];
	struct path *path = hashmap_get(&recorder->wanted, call_key(call->cpu, call->position, call->level));
	int r = call->function->is_inlined ? 0 : change_depth(recorder, own, call, 1);

	if (r < 0 || !path || path->record->id.function != call->function)
		return r;
	if (ARRAY_RESERVE(own->open, own->capacity, own->count + 1) < 0)
		return -ENOMEM;
	own->open[own->count++] =
		(struct open_path){.path = path, .depth = own->depth, .left_out = own->left_out};
	call->data = path;
	return 0;
}

static int leave(void *context, struct thread *thread, struct call *call)
{
	struct recorder *recorder = context;
	struct thread_paths *own = &recorder->threads[thread->index];
	int r = call->data ? end_begun_leg(recorder, own, &own->open[--own->count]) : 0;

	return r < 0 || call->function->is_inlined ? r : change_depth(recorder, own, call, -1);
}

/* Where it went, or 0 if it could go nowhere else. A thunk makes any call or jump an indirect one. */
static uint64_t outcome_of(const struct paths *paths, const struct path *path, size_t step)
{
	const struct leg *leg = path_leg(paths, path, step);

	if (leg->range.branch == BRANCH_CONDITIONAL)
		return 1 + leg->taken;
	if (leg->range.branch < BRANCH_JUMP || leg->range.branch > BRANCH_INDIRECT_CALL ||
	    step + 1 == path->count || path->steps[step + 1].depth < path->steps[step].depth ||
	    path->steps[step].then_preempted)
		return 0;
	return 3 + (uint64_t)path_leg(paths, path, step + 1)->entry;
}

static int number_decisions(struct paths *paths)
{
	CLEANUP(hashmap_done) struct hashmap numbers = {0};

	paths->decision_count = 1;
	for (struct path *path = paths->all; path < paths->all + paths->count; path++)
		for (size_t i = 0; i < path->count; i++) {
			uint32_t site = path_leg(paths, path, i)->site;
			uint64_t outcome = outcome_of(paths, path, i), key = outcome << 32 | site;
			size_t number = outcome ? (size_t)hashmap_get(&numbers, key) : 0;

			if (outcome && !number) {
				number = paths->decision_count++;
				if (ARRAY_RESERVE(paths->decisions, paths->decision_capacity, number + 1) <
					    0 ||
				    hashmap_put(&numbers, key, (void *)number) < 0)
					return -ENOMEM;
				paths->decisions[number] = (struct decision){site, 0};
			}
			path->steps[i].decision = (uint32_t)number;
		}
	return 0;
}

static int count_decisions(struct paths *paths)
{
	CLEANUP(freep) size_t *decision_seen = calloc(paths->decision_count, sizeof(size_t));
	CLEANUP(freep) size_t *site_seen = calloc(paths->site_count + 1, sizeof(size_t));

	paths->site_calls = calloc(paths->site_count + 1, sizeof(*paths->site_calls));
	if (!decision_seen || !site_seen || !paths->site_calls)
		return -ENOMEM;
	for (size_t number = 1; number <= paths->count; number++) {
		const struct path *path = &paths->all[number - 1];

		for (const struct step *step = path->steps; step < path->steps + path->count; step++) {
			if (!step->decision || decision_seen[step->decision] == number)
				continue;

			struct decision *decision = &paths->decisions[step->decision];

			decision_seen[step->decision] = number;
			decision->calls++;
			paths->site_calls[decision->site] += site_seen[decision->site] != number;
			site_seen[decision->site] = number;
		}
	}
	return 0;
}

int paths_record(struct reader *reader, const struct call_record *records, size_t count, struct paths *paths,
		 struct error *error)
{
	CLEANUP(recorder_done)
	struct recorder recorder = {
		.paths = paths,
		.blocks = {.recording = reader->recording, .symbolizer = reader->symbolizer},
		.thread_count = calls_thread_count(reader->calls)};
	CLEANUP(freep) struct call_id *ids = calloc(count + 1, sizeof(*ids));
	struct query query = query_all(reader->recording);

	*paths = (struct paths){.reader = reader, .all = calloc(count + 1, sizeof(*paths->all))};
	recorder.threads = calloc(recorder.thread_count + 1, sizeof(*recorder.threads));
	if (!ids || !paths->all || !recorder.threads)
		return -ENOMEM;
	for (paths->count = 0; paths->count < count; paths->count++) {
		const struct call_id *id = &records[paths->count].id;

		ids[paths->count] = *id;
		paths->all[paths->count].record = &records[paths->count];
		query.inlined |= id->function->is_inlined;
		if (hashmap_put(&recorder.wanted, call_key(id->cpu, id->position, id->level),
				&paths->all[paths->count]) < 0)
			return -ENOMEM;
	}
	query.among = ids;
	query.among_count = count;

	int r = reader_replay(
		reader, &query,
		&(struct call_visitor){
			.context = &recorder, .enter = enter, .leave = leave, .execute = execute},
		error);

	if (r == -E2BIG)
		return error_set(
			error, r,
			"these calls have more than %d million branches: choose fewer, as with --from",
			STEPS_MAX >> 20);
	return r < 0 ? r : number_decisions(paths) ?: count_decisions(paths);
}

struct source_place leg_source(const struct paths *paths, const struct leg *leg, uint64_t address)
{
	struct source_place place =
		symbolize_source(paths->reader->symbolizer, leg->pid, address, leg->range.time);

	while (source_place_is_inlined(&place) && (!place.line.file || place.line.file->is_library))
		place = source_place_outward(place);
	return place;
}

size_t path_end_of_call(const struct path *path, size_t step)
{
	unsigned depth = path->steps[step].depth;

	while (step + 1 < path->count && path->steps[step + 1].depth >= depth)
		step++;
	return step;
}
