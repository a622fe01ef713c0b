#include "lib/analysis/stepping/tape.h"

enum { RUNS_MAX = 128 << 20 };

/* What the recording keeps of a thread beside its tape. */
struct thread_state {
	uint64_t position; /* at the end of its last range */
	int cpu;
	bool is_reopened, has_gap;
	enum gap_cause gap_cause;
	uint64_t call_site; /* behind its last range, if that made a call which has no frame yet */
	uint32_t thunk_frame;

	struct tape_run next; /* without a block: where its last kept range left it */
	uint64_t next_address;
	struct tape_run crash;
	size_t crash_count; /* of its runs then */
	bool has_crashed, is_marked;
};

struct recorder {
	struct reader *reader;
	const struct tape_options *options;
	struct tape *tape;
	struct thread_state *states;
	struct hashmap frames, codes;
	size_t runs;
};

static void recorder_done(struct recorder *recorder)
{
	free(recorder->states);
	hashmap_done(&recorder->frames);
	hashmap_done(&recorder->codes);
}

void tape_done(struct tape *tape)
{
	for (size_t i = 0; i < tape->thread_count; i++)
		free(tape->threads[i].runs);
	free(tape->threads);
	free(tape->frames);
	free(tape->functions);
	free(tape->codes);
	blocks_done(&tape->blocks);
}

static bool keeps(const struct recorder *recorder, const struct thread *thread, bool in_kernel)
{
	return in_kernel ? recorder->options->kernel
			 : recorder->options->user && thread->name.task.pid == recorder->options->pid;
}

static int note_code(struct recorder *recorder, int32_t pid, uint64_t address, uint64_t time)
{
	const struct code_region *code = symbolizer_code(recorder->reader->symbolizer, pid, address, time);
	uint64_t key = (uintptr_t)code->object * 0x9e3779b97f4a7c15 + code->bias;
	struct tape *tape = recorder->tape;

	if (!code->object || hashmap_get(&recorder->codes, key))
		return 0;
	if (ARRAY_RESERVE(tape->codes, tape->code_capacity, tape->code_count + 1) < 0)
		return -ENOMEM;
	tape->codes[tape->code_count++] = (struct tape_code){*code, time};
	return hashmap_put(&recorder->codes, key, tape);
}

/* Returns its number, or 0 if memory ran out. */
static uint32_t get_frame(struct recorder *recorder, const struct thread *thread, struct tape_frame frame,
			  uint64_t time)
{
	struct tape *tape = recorder->tape;
	uint64_t key = (frame.site * 0x9e3779b97f4a7c15 + frame.parent) * 0x9e3779b97f4a7c15 + frame.function;
	void *number;

	frame.depth = tape->frames[frame.parent].depth + !(frame.flags & TAPE_FRAME_TAIL);
	if (HASHMAP_FIND(&recorder->frames, key, number,
			 memcmp(&tape->frames[(size_t)number], &frame, sizeof(frame)) == 0))
		return (uint32_t)(size_t)number;
	if (ARRAY_RESERVE(tape->frames, tape->frame_capacity, tape->frame_count + 1) < 0 ||
	    hashmap_put(&recorder->frames, key, (void *)tape->frame_count) < 0 ||
	    (frame.site && note_code(recorder, thread->name.task.pid, frame.site - 1, time) < 0))
		return 0;
	tape->frames[tape->frame_count] = frame;
	return (uint32_t)tape->frame_count++;
}

static uint32_t frame_of(const struct call *call)
{
	return call ? (uint32_t)(size_t)call->data : 0;
}

static int enter(void *context, struct thread *thread, struct call *call)
{
	struct recorder *recorder = context;
	struct thread_state *state = &recorder->states[thread->index];
	uint32_t parent = frame_of(call->parent);
	const struct tape_frame frame = {
		.site = parent ? call->site : 0,
		.parent = parent,
		.function = (uint32_t)call->function->index,
		.flags = (parent && call->flags & CALL_TAIL ? TAPE_FRAME_TAIL : 0) |
			 (call->site == call_site_inside(call) ? TAPE_FRAME_INTERRUPTS : 0) |
			 (!call->parent && !thread->callers_unknown ? TAPE_FRAME_OUTERMOST : 0),
	};

	state->is_reopened |= !call->parent;
	state->call_site = state->thunk_frame = 0;
	if (!keeps(recorder, thread, call->function->in_kernel))
		return 0;
	recorder->tape->functions[call->function->index] = call->function;
	call->data = (void *)(size_t)get_frame(recorder, thread, frame, call->start);
	return call->data ? 0 : -ENOMEM;
}

static int note_gap(void *context, struct thread *thread, int cpu UNUSED, uint64_t time UNUSED,
		    const struct gap *gap)
{
	const struct recorder *recorder = context;

	if (thread)
		recorder->states[thread->index].gap_cause = gap->cause;
	return 0;
}

static int add_run(struct recorder *recorder, size_t index, int32_t pid, const struct flow_event *range,
		   struct tape_run run)
{
	struct tape_thread *own = &recorder->tape->threads[index];
	struct thread_state *state = &recorder->states[index];
	size_t blocks = recorder->tape->blocks.all.count;

	if (++recorder->runs > RUNS_MAX)
		return -E2BIG;
	run.block = blocks_get(&recorder->tape->blocks, pid, range);
	if (!run.block || ARRAY_RESERVE(own->runs, own->capacity, own->count + 1) < 0 ||
	    (recorder->tape->blocks.all.count > blocks &&
	     note_code(recorder, pid, range->start, range->time) < 0))
		return -ENOMEM;
	run.follows_gap = state->has_gap && own->count;
	run.gap_cause = (uint8_t)state->gap_cause;
	if (run.block->count)
		own->runs[own->count++] = run;
	state->has_gap = run.block->count < range->instructions;
	state->gap_cause = state->has_gap ? GAP_CODE_CHANGED : GAP_NONE;
	return 0;
}

/* A debugger steps over a thunk as over any other call, if it has a frame. */
static uint32_t frame_of_range(struct recorder *recorder, struct thread *thread,
			       const struct executed_range *executed)
{
	struct thread_state *state = &recorder->states[thread->index];
	const struct flow_event *range = executed->range;
	uint32_t frame = frame_of(thread->top);

	if (executed->in_thunk && state->call_site && !state->thunk_frame)
		state->thunk_frame = get_frame(
			recorder, thread,
			(struct tape_frame){state->call_site, frame, .function = UINT32_MAX}, range->time);
	if (executed->in_thunk)
		return state->thunk_frame ?: frame;
	state->thunk_frame = 0;
	state->call_site = range->branch == BRANCH_CALL || range->branch == BRANCH_INDIRECT_CALL
				   ? range->from + range->size
				   : 0;
	return frame;
}

static void note_marks(struct recorder *recorder, const struct thread *thread,
		       const struct executed_range *executed)
{
	const struct tape_options *options = recorder->options;
	const struct tape_thread *own = &recorder->tape->threads[thread->index];
	struct thread_state *state = &recorder->states[thread->index];
	const struct flow_event *range = executed->range;
	const struct call_id *call = options->call;

	if (call && call->cpu == thread->cpu && call->position - executed->position < range->instructions &&
	    own->count) {
		recorder->tape->mark = (struct tape_position){
			own->count - 1, MIN((uint32_t)(call->position - executed->position),
					    own->runs[own->count - 1].block->count - 1)};
		state->is_marked = true;
	}
	if (range->branch == BRANCH_INTERRUPT && range->from == options->crashed_at &&
	    thread->name.task.tid == options->crashed_tid &&
	    executed->since <= recorder->reader->recording->manifest.trigger.time) {
		state->crash = state->next;
		state->crash_count = own->count;
		state->has_crashed = true;
	}
}

static int execute(void *context, struct thread *thread, const struct executed_range *executed)
{
	struct recorder *recorder = context;
	struct thread_state *state = &recorder->states[thread->index];
	struct tape_thread *own = &recorder->tape->threads[thread->index];
	const struct flow_event *range = executed->range;

	/* An exec and a change of context start another stack too, but miss nothing. */
	state->has_gap |=
		state->is_reopened && (state->cpu != thread->cpu || state->position != executed->position);
	state->is_reopened = false;
	state->cpu = thread->cpu;
	state->position = executed->position + flow_event_length(range);
	if (!keeps(recorder, thread, is_kernel_address(recorder->reader->recording, range->start)))
		return 0;
	if (!own->count || own->name.span.from != thread->name.span.from)
		own->name = thread->name;

	/* Where a branch leads, the stack is another; so the tape ends before the last one that ran. */
	bool stays = range->branch == BRANCH_NONE || range->branch == BRANCH_INTERRUPT ||
		     (range->branch == BRANCH_SYSCALL && (!range->to || !recorder->options->kernel));

	state->next = (struct tape_run){NULL, range->time, frame_of_range(recorder, thread, executed),
					.cpu = (int16_t)thread->cpu, .in_thunk = executed->in_thunk};
	state->next_address = stays ? range->from + range->size : 0;

	int r = range->instructions
			? add_run(recorder, thread->index, thread->name.task.pid, range, state->next)
			: 0;

	note_marks(recorder, thread, executed);
	return r;
}

/* The instruction need not be readable: a wild jump ends there. */
static int add_last_position(struct tape *tape, struct tape_thread *own, struct tape_run run,
			     uint64_t address)
{
	struct block *block = calloc(1, sizeof(*block) + sizeof(*block->instructions));
	uint64_t key = (uintptr_t)own;
	const struct block *other;

	(void)HASHMAP_FIND(&tape->blocks.all, key, other, false);
	if (!block || ARRAY_RESERVE(own->runs, own->capacity, own->count + 1) < 0 ||
	    hashmap_put(&tape->blocks.all, key, block) < 0) {
		free(block);
		return -ENOMEM;
	}
	block->range = (struct flow_event){.start = address, .from = address};
	block->count = 1;
	run.block = block;
	own->runs[own->count++] = run;
	return 0;
}

static int end_thread(struct recorder *recorder, size_t index)
{
	const struct thread_state *state = &recorder->states[index];
	struct tape_thread *own = &recorder->tape->threads[index];

	if (state->has_crashed) {
		own->count = state->crash_count;
		return add_last_position(recorder->tape, own, state->crash, recorder->options->crashed_at);
	}
	return own->count && state->next_address
		       ? add_last_position(recorder->tape, own, state->next, state->next_address)
		       : 0;
}

static int end_threads(struct recorder *recorder)
{
	struct tape *tape = recorder->tape;
	size_t kept = 0;

	for (size_t i = 0; i < tape->thread_count; i++)
		if (end_thread(recorder, i) < 0)
			return -ENOMEM;
	for (size_t i = 0; i < tape->thread_count; i++) {
		const struct thread_state *state = &recorder->states[i];
		const struct tape_thread own = tape->threads[i];

		if (!own.count) {
			free(own.runs);
			continue;
		}
		if (state->has_crashed && !recorder->options->call)
			tape->mark = (struct tape_position){own.count - 1, 0};
		if (recorder->options->call ? state->is_marked && tape->mark.run < own.count
					    : state->has_crashed)
			tape->marked = &tape->threads[kept];
		tape->threads[kept++] = own;
	}
	tape->thread_count = kept;
	return 0;
}

int tape_record(struct reader *reader, const struct query *query, const struct tape_options *options,
		struct tape *tape, struct error *error)
{
	CLEANUP(recorder_done)
	struct recorder recorder = {.reader = reader, .options = options, .tape = tape};
	int r = reader_index_calls(reader, error);

	if (r < 0)
		return r;

	size_t threads = calls_thread_count(reader->calls), functions = calls_function_count(reader->calls);

	*tape = (struct tape){.threads = calloc(threads + 1, sizeof(*tape->threads)),
			      .frames = calloc(1, sizeof(*tape->frames)),
			      .frame_count = 1,
			      .frame_capacity = 1,
			      .functions = calloc(functions + 1, sizeof(const struct function *)),
			      .function_count = functions,
			      .blocks = {.recording = reader->recording, .symbolizer = reader->symbolizer}};
	recorder.states = calloc(threads + 1, sizeof(*recorder.states));
	if (!tape->threads || !tape->frames || !tape->functions || !recorder.states)
		return -ENOMEM;
	tape->thread_count = threads;
	r = reader_replay(reader, query,
			  &(struct call_visitor){
				  .context = &recorder, .enter = enter, .gap = note_gap, .execute = execute},
			  error);
	if (r == -E2BIG)
		return error_set(error, r,
				 "the trace has more than %d million branches: choose a part, as with --last",
				 RUNS_MAX >> 20);
	return r < 0 ? r : end_threads(&recorder);
}

void tape_cut_before(struct tape *tape, uint64_t time)
{
	for (struct tape_thread *own = tape->threads; own < tape->threads + tape->thread_count; own++) {
		size_t first = 0;

		while (first + 1 < own->count && own->runs[first].time < time &&
		       (own != tape->marked || first < tape->mark.run))
			first++;
		memmove(own->runs, own->runs + first, (own->count -= first) * sizeof(*own->runs));
		own->runs[0].follows_gap = false;
		if (own == tape->marked)
			tape->mark.run -= first;
	}
}
