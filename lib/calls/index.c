#include "lib/calls/index.h"

int index_new(struct replay *replay, size_t budget, struct call_index **result)
{
	const struct manifest *manifest = &replay->recording->manifest;
	struct call_index *index = calloc(1, sizeof(*index));

	if (!index || !(index->cpus = calloc(manifest->cpu_count + 1, sizeof(*index->cpus)))) {
		free(index);
		return -ENOMEM;
	}
	index->replay = replay;
	index->budget = budget;
	replay->lists_gaps = true;
	for (size_t i = 0; i < manifest->cpu_count; i++)
		index->all_bytes += manifest->cpus[i].streams[STREAM_TRACE].size;
	*result = index;
	return 0;
}

void index_free(struct call_index *index)
{
	if (!index)
		return;
	for (size_t i = 0; i < index->thread_count; i++)
		free(index->threads[i].stretches);
	for (size_t i = 0; i < index->replay->recording->manifest.cpu_count; i++)
		free(index->cpus[i].chunks);
	free(index->threads);
	free(index->cpus);
	free(index);
}

void index_note_chunk(struct call_index *index, const struct cpu_replay *cpu)
{
	if (!index || !cpu_is_between_chunks(cpu))
		return;

	struct cpu_index *own = &index->cpus[cpu->index];
	uint64_t bytes = flow_totals(cpu->flow, cpu->index)->decoded_bytes;

	index->bytes += bytes - own->bytes;
	own->bytes = bytes;
	index->chunk_count++;
	if (ARRAY_RESERVE(own->chunks, own->capacity, own->count + 1) < 0)
		replay_note(index->replay, -ENOMEM);
	else
		own->chunks[own->count++] =
			(struct chunk_start){flow_tell(cpu->flow, cpu->index), cpu->state.position};
}

/*
 * How many chunks go by from one checkpoint of a thread to the next. It is one while they take no more than
 * the share of the budget that the trace so far has earned, and grows with what they take beyond.
 */
static size_t checkpoint_spacing(const struct call_index *index)
{
	double share = (double)MIN(index->bytes, index->all_bytes) / (double)MAX(index->all_bytes, 1);
	size_t earned = (size_t)(share * (double)index->budget);

	return 1 + saturating_sub(index->replay->saved.size, earned) / MAX(index->budget / 64, (size_t)1);
}

/*
 * The thread goes on in another chunk. A long wait counts for as many chunks as it lasted: every query of
 * that time needs the thread's stack, and with a checkpoint here decodes nothing for it.
 */
static bool is_checkpoint_due(const struct call_index *index, struct thread_index *thread)
{
	size_t waited = (index->chunk_count - thread->seen_at) / index->replay->recording->manifest.cpu_count;

	thread->chunks += MAX(waited, (size_t)1);
	thread->seen_at = index->chunk_count;
	return thread->chunks >= checkpoint_spacing(index);
}

static void add_stretch(struct call_index *index, struct stack *stack, struct stretch stretch,
			bool checkpoint)
{
	struct thread_index *thread = &index->threads[stack->thread.index];

	if (index->stretch_count == UINT32_MAX ||
	    ARRAY_RESERVE(thread->stretches, thread->capacity, thread->count + 1) < 0) {
		replay_note(index->replay, -ENOMEM);
		return;
	}
	stretch.order = index->stretch_count++;
	stretch.first_lineage = (uint32_t)index->replay->next_lineage;
	stretch.first_gap = (uint32_t)index->replay->gap_count;
	if (checkpoint) {
		stretch.checkpoint = checkpoint_take(stack);
		thread->chunks = 0;
	}
	thread->stretches[thread->count++] = stretch;
}

static struct stretch stretch_at(const struct cpu_replay *cpu, enum stretch_kind kind, uint64_t time)
{
	return (struct stretch){.state = cpu->state,
				.time = time,
				.first_chunk = (uint32_t)cpu->chunks - 1,
				.cpu_index = (uint16_t)cpu->index,
				.kind = kind};
}

static struct stretch *last_stretch(const struct call_index *index, const struct stack *stack)
{
	const struct thread_index *thread = &index->threads[stack->thread.index];

	return thread->count ? &thread->stretches[thread->count - 1] : NULL;
}

void index_begin_turn(struct call_index *index, const struct cpu_replay *cpu, struct stack *stack,
		      const struct turn *turn)
{
	if (!index)
		return;
	replay_note(index->replay,
		    ARRAY_RESERVE(index->threads, index->thread_capacity, stack->thread.index + 1));
	if (index->replay->result < 0)
		return;
	while (index->thread_count <= stack->thread.index)
		index->threads[index->thread_count++] = (struct thread_index){0};

	const struct stretch *last = last_stretch(index, stack);
	struct stretch stretch = stretch_at(cpu, STRETCH_TURN, turn->time);
	bool same_chunk = last && last->cpu_index == cpu->index && last->last_chunk == stretch.first_chunk;

	stretch.state.task = turn->task;
	stretch.state.switch_index = turn->switch_index;
	stretch.stale = turn->stale;
	add_stretch(index, stack, stretch,
		    !last || (!same_chunk && is_checkpoint_due(index, &index->threads[stack->thread.index])));
}

static void end_stretch(struct call_index *index, const struct stack *stack, size_t last_chunk)
{
	struct stretch *stretch = last_stretch(index, stack);

	index->threads[stack->thread.index].seen_at = index->chunk_count;
	stretch->until = stack->now;
	stretch->last_chunk = (uint32_t)last_chunk;
}

void index_continue_turn(struct call_index *index, const struct cpu_replay *cpu)
{
	if (!index || index->replay->result < 0 ||
	    !is_checkpoint_due(index, &index->threads[cpu->stack->thread.index]))
		return;
	end_stretch(index, cpu->stack, cpu->chunks - 2);
	add_stretch(index, cpu->stack, stretch_at(cpu, STRETCH_CHUNK, cpu->stack->now), true);
}

void index_end_turn(struct call_index *index, const struct cpu_replay *cpu, const struct stack *stack)
{
	if (index && index->replay->result == 0)
		end_stretch(index, stack, cpu->chunks - 1);
}

void index_end_thread(struct call_index *index, struct stack *stack, const struct turn *turn)
{
	if (!index || index->replay->result < 0)
		return;

	const struct stretch stretch = {.state.task = turn->task,
					.time = turn->time,
					.until = turn->stale ? stack->now : MAX(stack->now, turn->time),
					.kind = STRETCH_ASLEEP,
					.stale = turn->stale};

	add_stretch(index, stack, stretch, true);
}
