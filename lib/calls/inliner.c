#include "lib/calls/inliner.h"

enum { VISITS_KEPT = 32 };

/* One call of an inlined copy, which may leave for instructions of its caller and come back. */
struct visit {
	const struct source_scope *scope;
	uint64_t began_at; /* an offset in the image */
	uint64_t position, caller_position;
	int cpu;
	bool has_passed_entry;
};

/* A call as the visitor sees it. */
struct shadow {
	struct call call;
	struct shadow *below;
	struct shadow *host; /* the real call: itself, or the one that it is inlined in */
	struct visit visit;  /* of an inlined one */
	bool shown;

	/* Of a real one. */
	bool has_run;
	struct visit left[VISITS_KEPT]; /* the latest inlined calls that may go on, in a ring */
	size_t left_count;
};

struct inlining_thread {
	struct shadow *top;
	uint64_t now;
};

/* The instructions of a block that have one scope. They come as an array that ends with one that has none. */
struct piece {
	const struct source_scope *scope;
	uint32_t start, end; /* from the block's start */
	uint32_t instructions;
};

/* Where a thread comes into a scope. */
struct arrival {
	const struct source_scope *scope;
	uint64_t start, end; /* of the piece, in the image */
	uint64_t time, position;
	unsigned flags;
};

/* The visitor must find its own copy on top. */
#define FORWARD(inliner, thread, callback, ...)                                                              \
	({                                                                                                   \
		const struct call_visitor *visitor_ = (inliner)->visitor;                                    \
		struct call *real_ = (thread)->top;                                                          \
		int r_ = 0;                                                                                  \
                                                                                                             \
		(thread)->top = &(inliner)->threads[(thread)->index].top->call;                              \
		if (visitor_->callback && (inliner)->threads[(thread)->index].top->shown)                    \
			r_ = visitor_->callback(visitor_->context, thread, __VA_ARGS__);                     \
		(thread)->top = real_;                                                                       \
		r_;                                                                                          \
	})

static const struct call_id *inlined_root(const struct inliner *inliner)
{
	const struct call_id *id = inliner->query->call;

	return id && id->function->is_inlined ? id : NULL;
}

static int push(struct inliner *inliner, struct thread *thread, const struct call *call,
		const struct visit *visit)
{
	struct inlining_thread *own = &inliner->threads[thread->index];
	struct shadow *shadow = inliner->spare ?: malloc(sizeof(*shadow)), *below = own->top;

	if (!shadow)
		return -ENOMEM;
	inliner->spare = inliner->spare ? shadow->below : NULL;
	shadow->call = *call;
	shadow->call.parent = below && below->shown ? &below->call : NULL;
	shadow->call.depth = shadow->call.parent ? below->call.depth + 1 : 0;
	shadow->call.off_cpu = shadow->call.interrupted = shadow->call.idle = 0;
	shadow->below = below;
	shadow->host = visit && below ? below->host : shadow;
	shadow->visit = visit ? *visit : (struct visit){0};
	shadow->shown =
		!inlined_root(inliner) || shadow->call.parent || call_has_id(call, inlined_root(inliner));
	shadow->has_run = false;
	shadow->left_count = 0;
	own->top = shadow;
	if (inlined_root(inliner))
		thread->callers_unknown = false;
	return FORWARD(inliner, thread, enter, &shadow->call);
}

static int pop(struct inliner *inliner, struct thread *thread)
{
	struct inlining_thread *own = &inliner->threads[thread->index];
	struct shadow *shadow = own->top;
	const struct call *call = &shadow->call;
	int r = FORWARD(inliner, thread, leave, &shadow->call);

	own->top = shadow->below;
	if (own->top) {
		own->top->call.off_cpu += call->off_cpu;
		own->top->call.idle += call->idle;
		own->top->call.interrupted +=
			call->interrupted + (call_kind_interrupts(call->kind) ? call_own_time(call) : 0);
	}
	shadow->below = inliner->spare;
	inliner->spare = shadow;
	return r;
}

static int leave_inlined(struct inliner *inliner, struct thread *thread, unsigned flags)
{
	struct inlining_thread *own = &inliner->threads[thread->index];
	struct shadow *shadow = own->top, *host = shadow->host;

	host->left[host->left_count++ % VISITS_KEPT] = shadow->visit;
	shadow->call.end = MAX(own->now, shadow->call.start);
	shadow->call.flags |= flags;
	return pop(inliner, thread);
}

static int leave_all_inlined(struct inliner *inliner, struct thread *thread, unsigned flags)
{
	const struct inlining_thread *own = &inliner->threads[thread->index];
	int r = 0;

	while (r >= 0 && own->top->visit.scope)
		r = leave_inlined(inliner, thread, flags);
	return r;
}

static bool holds_entry(const struct source_scope *scope, const struct arrival *arrival)
{
	return scope->entry >= arrival->start && scope->entry < arrival->end;
}

/* The call that goes on here, or NULL if one begins: where the last began, or at the entry a second time. */
static const struct visit *find_visit(const struct shadow *caller, const struct source_scope *scope,
				      const struct arrival *arrival)
{
	const struct shadow *host = caller->host;

	for (size_t i = host->left_count; i > saturating_sub(host->left_count, VISITS_KEPT); i--) {
		const struct visit *visit = &host->left[(i - 1) % VISITS_KEPT];

		if (visit->scope != scope)
			continue;
		return visit->caller_position != caller->visit.position ||
				       visit->began_at == arrival->start ||
				       (visit->has_passed_entry && holds_entry(scope, arrival))
			       ? NULL
			       : visit;
	}
	return NULL;
}

static int compare_ids(const void *a, const void *b)
{
	return call_id_compare(a, b);
}

/* A replay that starts in the middle lacks the history by which the whole one knew that it begins here. */
static bool is_asked_for(const struct inliner *inliner, const struct call *call)
{
	const struct query *query = inliner->query;
	const struct call_id id = {.start = call->start,
				   .position = call->position,
				   .cpu = (int16_t)call->cpu,
				   .level = (int16_t)call->level};

	return call_has_id(call, query->call) ||
	       (query->among &&
		call_has_id(call, bsearch(&id, query->among, query->among_count, sizeof(id), compare_ids)));
}

static int enter_inlined(struct inliner *inliner, struct thread *thread, const struct source_scope *scope,
			 const struct arrival *arrival)
{
	const struct shadow *caller = inliner->threads[thread->index].top;
	struct call call = {.function =
				    function_inlined(inliner->functions, caller->host->call.function, scope),
			    .start = arrival->time,
			    .position = arrival->position,
			    .level = caller->call.level + 1,
			    .cpu = thread->cpu,
			    .flags = arrival->flags};
	const struct visit *earlier = find_visit(caller, scope, arrival);
	struct visit visit = {scope, arrival->start, call.position, caller->visit.position, call.cpu, false};

	if (earlier && !is_asked_for(inliner, &call)) {
		visit = *earlier;
		call.position = visit.position;
		call.cpu = visit.cpu;
		call.flags |= CALL_RESUMED;
	}
	return push(inliner, thread, &call, &visit);
}

static const struct source_scope *scope_at_depth(const struct source_scope *scope, unsigned depth)
{
	while (scope && scope->depth > depth)
		scope = scope->caller;
	return scope;
}

static unsigned inlined_depth(const struct shadow *shadow)
{
	return shadow->visit.scope ? shadow->visit.scope->depth : 0;
}

static int arrive(struct inliner *inliner, struct thread *thread, const struct arrival *arrival)
{
	const struct inlining_thread *own = &inliner->threads[thread->index];
	const struct source_scope *scope = arrival->scope;
	int r = 0;

	while (r >= 0 && own->top->visit.scope &&
	       own->top->visit.scope != scope_at_depth(scope, inlined_depth(own->top)))
		r = leave_inlined(inliner, thread, 0);
	while (r >= 0 && scope && inlined_depth(own->top) < scope->depth)
		r = enter_inlined(inliner, thread, scope_at_depth(scope, inlined_depth(own->top) + 1),
				  arrival);
	for (struct shadow *shadow = own->top; shadow->visit.scope; shadow = shadow->below)
		shadow->visit.has_passed_entry |= holds_entry(shadow->visit.scope, arrival);
	return r;
}

/* What was under way when we first saw the real call run began before, unless that call has only just begun.
 */
static unsigned flags_of_arrival(const struct shadow *host, uint64_t position)
{
	if (host->has_run || (!(host->call.flags & CALL_ENTERED_BEFORE) && host->call.position == position))
		return 0;
	return CALL_ENTERED_BEFORE | (host->call.flags & CALL_SAMPLED);
}

static int arrive_at_site(struct inliner *inliner, struct thread *thread, const struct call *callee)
{
	struct shadow *host = inliner->threads[thread->index].top->host;
	struct symbolizer *symbolizer = inliner->functions->symbolizer;
	uint64_t address = call_site_inside(callee);
	int32_t pid = thread->name.task.pid;
	const struct source_scope *scope = symbolize_source(symbolizer, pid, address, callee->start).scope;
	uint64_t offset = address - symbolizer_code(symbolizer, pid, address, callee->start)->bias;
	const struct arrival arrival = {scope,         offset,           offset,
					callee->start, callee->position, flags_of_arrival(host, UINT64_MAX)};

	host->has_run = true;
	return arrive(inliner, thread, &arrival);
}

static int enter(void *context, struct thread *thread, struct call *call)
{
	struct inliner *inliner = context;
	struct inlining_thread *own = &inliner->threads[thread->index];
	int r = 0;

	/* A fault belongs to the instruction that has not run. An interrupt stays where the thread was. */
	if (own->top && call->site && (!own->top->host->has_run || call->kind == CALL_FAULT))
		r = arrive_at_site(inliner, thread, call);
	/* Compilers do not spread an inlined function's work around a call that it does not make. */
	if (own->top && call->kind == CALL_FUNCTION)
		own->top->host->left_count = 0;
	own->now = own->top ? MAX(own->now, call->start) : call->start;
	return r < 0 ? r : push(inliner, thread, call, NULL);
}

static int leave(void *context, struct thread *thread, struct call *call)
{
	struct inliner *inliner = context;
	struct inlining_thread *own = &inliner->threads[thread->index];
	int r = leave_all_inlined(inliner, thread,
				  call->end > own->now ? CALL_UNFINISHED : call->flags & CALL_UNFINISHED);

	if (r < 0)
		return r;

	struct call *copy = &own->top->call, seen = *copy;

	*copy = *call;
	copy->parent = seen.parent;
	copy->depth = seen.depth;
	copy->data = seen.data;
	own->now = MAX(own->now, call->end);
	return pop(inliner, thread);
}

static int spend(void *context, struct thread *thread, struct time_span span, bool halted)
{
	struct inliner *inliner = context;
	struct inlining_thread *own = &inliner->threads[thread->index];

	own->now = span.until;
	own->top->call.idle += halted ? span.until - span.from : 0;
	span = (struct time_span){MAX(span.from, inliner->query->from),
				  MIN(span.until, inliner->query->until)};
	return span.from < span.until ? FORWARD(inliner, thread, spend, span, halted) : 0;
}

static int wait(void *context, struct thread *thread, struct time_span span, int next_cpu)
{
	struct inliner *inliner = context;
	struct inlining_thread *own = &inliner->threads[thread->index];

	own->now = span.until;
	own->top->call.off_cpu += span.until - span.from;
	return FORWARD(inliner, thread, wait, span, next_cpu);
}

static int gap(void *context, struct thread *thread, int cpu, uint64_t time, const struct gap *gap)
{
	const struct call_visitor *visitor = ((struct inliner *)context)->visitor;

	return visitor->gap ? visitor->gap(visitor->context, thread, cpu, time, gap) : 0;
}

static struct piece *cut_into_pieces(const struct inliner *inliner, const struct block *block)
{
	struct piece *pieces = calloc(block->count + 1, sizeof(*pieces)), *piece = NULL;

	for (size_t i = 0; pieces && i < block->count; i++) {
		const struct block_instruction *instruction = &block->instructions[i];
		const struct source_scope *scope =
			symbolize_source(inliner->functions->symbolizer, block->pid,
					 block->range.start + instruction->offset, block->range.time)
				.scope;

		if (!piece || piece->scope != scope)
			*(piece = piece ? piece + 1 : pieces) =
				(struct piece){scope, .start = instruction->offset};
		piece->end = instruction->offset + instruction->size;
		piece->instructions++;
	}
	return pieces;
}

static int execute_piece(struct inliner *inliner, struct thread *thread, const struct executed_range *whole,
			 const struct piece *piece, uint64_t position)
{
	struct flow_event range = *whole->range;

	range.start += piece->start;
	range.instructions = piece[1].instructions
				     ? piece->instructions
				     : range.instructions - (uint32_t)(position - whole->position);
	if (piece[1].instructions) {
		range.from = whole->range->start + piece->end;
		range.to = range.size = 0;
		range.branch = BRANCH_NONE;
	}
	return FORWARD(inliner, thread, execute,
		       &(struct executed_range){&range, whole->since, position, false});
}

static int execute(void *context, struct thread *thread, const struct executed_range *executed)
{
	struct inliner *inliner = context;
	struct inlining_thread *own = &inliner->threads[thread->index];
	struct shadow *host = own->top->host;
	int r = 0;

	/* The query has left out what ran in between. */
	if (host->has_run && executed->since > own->now) {
		r = leave_all_inlined(inliner, thread, CALL_UNFINISHED);
		host->has_run = false;
		host->left_count = 0;
	}
	own->now = executed->since;
	if (r < 0 || executed->in_thunk)
		return r < 0 ? r : FORWARD(inliner, thread, execute, executed);

	struct block *block = blocks_get(&inliner->blocks, thread->name.task.pid, executed->range);
	uint64_t position = executed->position, offset = block ? block->range.start - block->bias : 0;

	if (!block || (!block->data && !(block->data = cut_into_pieces(inliner, block))))
		return -ENOMEM;
	if (!block->count)
		return FORWARD(inliner, thread, execute, executed);
	for (const struct piece *piece = block->data; r >= 0 && piece->instructions;
	     position += piece++->instructions) {
		r = arrive(inliner, thread,
			   &(struct arrival){piece->scope, offset + piece->start, offset + piece->end,
					     own->now, position, flags_of_arrival(host, position)});
		host->has_run = true;
		if (r >= 0 && inliner->visitor->execute)
			r = execute_piece(inliner, thread, executed, piece, position);
	}
	return r;
}

int inliner_init(struct inliner *inliner, struct functions *functions, size_t thread_count,
		 const struct query *query, const struct call_visitor *visitor)
{
	*inliner = (struct inliner){
		.filter = {.context = inliner,
			   .enter = enter,
			   .leave = leave,
			   .spend = spend,
			   .wait = wait,
			   .gap = gap,
			   .execute = execute},
		.visitor = visitor,
		.query = query,
		.functions = functions,
		.blocks = {.recording = functions->recording, .symbolizer = functions->symbolizer},
		.threads = calloc(thread_count + 1, sizeof(*inliner->threads)),
	};
	inliner->thread_count = inliner->threads ? thread_count : 0;
	return inliner->threads ? 0 : -ENOMEM;
}

static void free_shadows(struct shadow *top)
{
	for (struct shadow *shadow; (shadow = top); free(shadow))
		top = shadow->below;
}

void inliner_done(struct inliner *inliner)
{
	for (size_t i = 0; i < inliner->thread_count; i++)
		free_shadows(inliner->threads[i].top);
	free_shadows(inliner->spare);
	free(inliner->threads);
	blocks_done(&inliner->blocks);
}
