#include "lib/calls/rules.h"

#include "lib/trace/instruction.h"

enum { CALL_SIZE = 5, SYSCALL_SIZE_MAX = 4, UNWINDER_DEPTH = 4 };

static ALWAYS_INLINE struct spot locate(struct stack *stack, uint64_t address)
{
	return spot_at(&stack->replay->functions, stack->thread.name.task.pid, address, stack->now);
}

static const struct function *callee_at(struct stack *stack, uint64_t address)
{
	return function_called(&stack->replay->functions, stack->thread.name.task.pid, address, stack->now);
}

static const struct code_region *code_at(struct stack *stack, uint64_t address)
{
	return symbolizer_code(stack->replay->functions.symbolizer, stack->thread.name.task.pid, address,
			       stack->now);
}

static enum role top_role(const struct stack *stack)
{
	return stack->top->call.function->role;
}

/* No stack begins in one: it would stay there as the caller of the function that it leads to. */
static bool is_thunk(const struct function *function)
{
	return function->role == ROLE_STUB ||
	       (function->role == ROLE_LABEL && function->traits & NAME_RETURN_THUNK);
}

static bool enters_kernel(const struct stack_frame *frame)
{
	return frame->call.kind != CALL_FUNCTION && frame->call.kind != CALL_SIGNAL;
}

/* The next frame that a return or a jump could reach, or NULL. */
static struct stack_frame *reachable_below(const struct stack *stack, const struct stack_frame *frame)
{
	return frame == stack->floor || enters_kernel(frame) ? NULL : frame->below;
}

/* The frame that the top's return ends, with the tail calls that it made. */
static struct stack_frame *returning_frame(const struct stack *stack)
{
	struct stack_frame *frame = stack->top;

	while (frame != stack->floor && (frame->call.flags & CALL_TAIL))
		frame = frame->below;
	return frame;
}

static void call_function(struct stack *stack, const struct function *function, uint64_t return_address)
{
	if (function->role == ROLE_SETJMP)
		stack->top->landing = return_address;
	stack_push(stack, function, CALL_FUNCTION, 0, return_address);
}

static void call(struct stack *stack, uint64_t to, uint64_t return_address)
{
	call_function(stack, callee_at(stack, to), return_address);
}

/* Functions that keep jumping to one another replace their earlier selves, or the stack would climb. */
static void tail_call(struct stack *stack, const struct function *function)
{
	struct stack_frame *first = returning_frame(stack), *earlier = stack->top;

	while (earlier != first && earlier->call.function != function)
		earlier = earlier->below;
	if (earlier->call.function == function)
		stack_unwind_to(stack, earlier == first ? first : earlier->below);
	if (stack->top->call.function != function)
		stack_push(stack, function, CALL_FUNCTION, CALL_TAIL, 0);
}

/* Goes back to the call that returns to this address, or that of a setjmp() which did. */
static bool unwind_by_address(struct stack *stack, uint64_t address)
{
	for (struct stack_frame *frame = stack->top; frame; frame = reachable_below(stack, frame)) {
		if (frame->return_address == address && frame->call.kind == CALL_FUNCTION) {
			stack_unwind_to(stack, frame->below);
			return true;
		}
		if (frame->landing == address) {
			stack_unwind_to(stack, frame);
			return true;
		}
	}
	return false;
}

static bool unwind_by_function(struct stack *stack, const struct function *function)
{
	for (struct stack_frame *frame = stack->top; frame; frame = reachable_below(stack, frame)) {
		if (frame->call.function == function && function->role != ROLE_ANONYMOUS) {
			stack_unwind_to(stack, frame);
			stack->adrift = false;
			return true;
		}
	}
	return false;
}

static bool is_unwinding(const struct stack *stack)
{
	const struct stack_frame *frame = stack->top;

	for (int i = 0; frame && i < UNWINDER_DEPTH; i++, frame = reachable_below(stack, frame))
		if (frame->call.function->role == ROLE_UNWINDER)
			return true;
	return false;
}

/* As after a wrecked stack or a bad pointer. The fault that follows is worth little without the callers. */
static bool goes_astray(const struct stack *stack, const struct function *target)
{
	return !target->mapping && stack->top->call.function->in_kernel;
}

static void jump(struct stack *stack, uint64_t from, uint64_t to, bool indirect)
{
	struct spot target = locate(stack, to);
	const struct function *function = target.function;

	if (function == stack->top->call.function || function->role == ROLE_LABEL ||
	    enters_kernel(stack->top))
		return;
	/* Without a name, the start of a function cannot be told from that of a cold part. */
	if (target.at_start && (function->symbol || indirect)) {
		tail_call(stack, function);
		return;
	}
	if (!indirect || unwind_by_address(stack, to) || function == locate(stack, from).function)
		return;
	if (goes_astray(stack, function))
		stack_push(stack, function, CALL_FUNCTION, CALL_TAIL, 0);
	else if (!unwind_by_function(stack, function) && is_unwinding(stack))
		stack_open(stack, function, false);
}

static void switch_context(struct stack *stack, uint64_t to, struct spot target)
{
	/* The context that is being left may wait for the same address, and is not the one. */
	size_t waiting = stack->parked_count < PARKED_MAX ? stack->parked_count : PARKED_MAX - 1;

	if (top_role(stack) == ROLE_SWAP_CONTEXT)
		stack_park(stack);
	else
		stack_close(stack);
	if (!stack_resume(stack, to, waiting))
		stack_open(stack, target.function, target.at_start);
}

static void return_to(struct stack *stack, uint64_t to)
{
	if (top_role(stack) == ROLE_SWAP_CONTEXT || top_role(stack) == ROLE_SET_CONTEXT) {
		switch_context(stack, to, locate(stack, to));
		return;
	}
	if (unwind_by_address(stack, to))
		return;

	struct spot target = locate(stack, to);
	struct stack_frame *frame = returning_frame(stack);
	const struct function *function = target.function;

	/* Having cleared the branch history, arm64's hardened vectors go on to the plain ones. */
	if (function->role == ROLE_SHARED_ENTRY && top_role(stack) == ROLE_SHARED_ENTRY)
		return;
	if (target.at_start && function->role == ROLE_TASK_START) {
		stack_open(stack, function, true);
	} else if (frame->call.kind == CALL_SIGNAL) {
		stack_unwind_to(stack, frame->below);
		stack->leaving_handler = true;
	} else if ((target.at_start && function->symbol) || mapping_is_probe_slots(function->mapping)) {
		/* A return probe's trampoline, or a retpoline from before the window. */
		tail_call(stack, function);
	} else if (goes_astray(stack, function)) {
		stack_push(stack, function, CALL_FUNCTION, CALL_TAIL, 0);
	} else if (frame == stack->floor && !stack->adrift && function->role != ROLE_LOCAL_CALLS) {
		stack_reveal(stack, function, to);
	} else if (!unwind_by_function(stack, function) && !stack->adrift) {
		switch_context(stack, to, target);
	}
}

/* A PLT entry that is not bound yet leads to a push of its number. */
static bool is_lazy_entry(struct stack *stack, uint64_t address)
{
	static const uint8_t endbr[] = {0xf3, 0x0f, 0x1e};
	uint8_t bytes[10] = {0};

	if (code_read(stack->replay->recording, code_at(stack, address), address, stack->now, bytes,
		      sizeof(bytes), NULL) < 0)
		return false;

	const uint8_t *push = memcmp(bytes, endbr, sizeof(endbr)) == 0 ? bytes + 4 : bytes;

	return push[0] == 0x68 && (push[5] == 0xe9 || push[5] == 0xf2);
}

/* The stub on top passes on the call or jump that led to it, with its last branch. */
static void follow_stub(struct stack *stack, const struct flow_event *range)
{
	struct stack_frame *stub = stack->top;
	uint64_t return_address = stub->return_address;
	struct spot target = locate(stack, range->to);

	if (stub->resolution == RESOLUTION_RUNNING && range->branch != BRANCH_INDIRECT_JUMP) {
		if (range->branch == BRANCH_CALL || range->branch == BRANCH_INDIRECT_CALL)
			call(stack, range->to, range->from + range->size);
		return;
	}
	if (range->branch != BRANCH_INDIRECT_JUMP && range->branch != BRANCH_RETURN &&
	    (!target.at_start || target.function->role == ROLE_LABEL || stub->resolution != RESOLUTION_NONE))
		return;
	if (stub->resolution == RESOLUTION_PENDING) {
		stub->resolution = RESOLUTION_RUNNING;
		return;
	}
	if (top_role(stack) == ROLE_PLT && !(target.at_start && target.function->symbol) &&
	    is_lazy_entry(stack, range->to)) {
		stub->resolution = RESOLUTION_PENDING;
		return;
	}

	stack->site = stub->call.site;
	stack_unwind_to(stack, stub->below);
	if (return_address && return_address != range->to)
		call(stack, range->to, return_address);
	else if (!return_address && range->branch == BRANCH_RETURN && !target.at_start &&
		 top_role(stack) != ROLE_UNWINDER && target.function != stack->top->call.function)
		return_to(stack, range->to); /* a static call that does nothing */
	else if (!return_address)
		jump(stack, range->from, range->to, true);
}

static void enter_kernel(struct stack *stack, const struct function *entry, enum call_kind otherwise,
			 uint64_t return_address)
{
	enum call_kind kind = function_kind(entry);

	stack_push(stack, entry, kind == CALL_FUNCTION ? otherwise : kind, 0, return_address);
}

static bool is_probe_slot(struct stack *stack, uint64_t address)
{
	return mapping_is_probe_slots(code_at(stack, address)->region.mapping);
}

static bool is_in_return_probe(const struct stack *stack)
{
	return (stack->top->call.flags & CALL_TAIL) &&
	       mapping_is_probe_slots(stack->top->call.function->mapping);
}

/* Only an exec returns to code that was mapped on the way. */
static bool was_mapped_since(struct stack *stack, uint64_t address, uint64_t time)
{
	const struct mapping *mapping = code_at(stack, address)->region.mapping;

	return mapping && mapping->map->header.time > time && !mapping_is_probe_slots(mapping);
}

static void return_to_user(struct stack *stack, uint64_t to)
{
	struct stack_frame *entry = stack->top;

	while (entry != stack->floor && entry->below->call.function->in_kernel)
		entry = entry->below;

	uint64_t expected = entry->return_address;
	/* A restarted system call goes back a little, and an emulated instruction on a little. */
	bool as_expected = expected && to + SYSCALL_SIZE_MAX >= expected && to <= expected + INSTRUCTION_MAX;
	bool restores = stack->leaving_handler && entry->call.kind == CALL_SYSCALL;
	bool execs = !as_expected && entry->call.start && was_mapped_since(stack, to, entry->call.start);
	struct spot target = locate(stack, to);

	stack->adrift = false;
	stack->site = expected;
	if (entry == stack->floor && !execs && !target.at_start) {
		stack_reveal(stack, target.function, to);
		return;
	}
	if (entry == stack->floor || execs) {
		stack_unwind_to(stack, entry == stack->floor ? entry : entry->below);
		if (entry == stack->floor)
			stack_finish(stack);
		stack_open(stack, target.function, execs);
		return;
	}
	stack_unwind_to(stack, entry->below);
	stack->leaving_handler = stack->leaving_handler && !restores;
	/* A return probe's breakpoint makes the return that the probe took over. */
	if (is_in_return_probe(stack) && !target.at_start && !is_probe_slot(stack, to)) {
		return_to(stack, to);
		return;
	}
	if (as_expected || is_probe_slot(stack, to) || is_probe_slot(stack, expected))
		return;
	if (target.at_start && !(restores && target.function == stack->top->call.function))
		stack_push(stack, target.function, CALL_SIGNAL, 0, 0);
	else if (!restores && target.function->role == ROLE_ANONYMOUS)
		stack_push(stack, callee_at(stack, to), CALL_SIGNAL, 0, 0);
	else if (!restores)
		unwind_by_address(stack, to); /* a return probe puts the true address back */
}

static void return_to_kernel(struct stack *stack, uint64_t to)
{
	struct stack_frame *entry = stack->top;

	while (entry != stack->floor && !enters_kernel(entry))
		entry = entry->below;
	if (entry == stack->floor) {
		const struct function *function = locate(stack, to).function;

		if (is_thunk(function))
			stack_finish(stack);
		else
			stack_reveal(stack, function, to);
		return;
	}

	uint64_t interrupted = entry->return_address;

	stack_unwind_to(stack, entry->below);
	/* While a call is being patched, the breakpoint's handler makes it. */
	if (to != interrupted && locate(stack, to).at_start && locate(stack, to).function->role != ROLE_LABEL)
		call(stack, to, interrupted + CALL_SIZE);
}

static void leave_kernel_code(struct stack *stack, uint64_t to)
{
	if (is_kernel_address(stack->replay->recording, to))
		return_to_kernel(stack, to);
	else
		return_to_user(stack, to);
}

/* Not so the calls that fetch an address, fill the return buffer, or are part of a return thunk. */
static bool is_real_call(struct stack *stack, const struct flow_event *range, struct spot target)
{
	if (target.function->role == ROLE_LABEL || range->to == range->from + range->size)
		return false;
	return target.at_start || !target.function->symbol ||
	       target.function != locate(stack, range->from).function;
}

static __attribute__((noinline)) void follow_any_branch(struct stack *stack, const struct flow_event *range)
{
	uint64_t next = range->from + range->size;
	enum branch_kind branch = range->branch;

	stack->site = next;
	if (branch == BRANCH_INTERRUPT || branch == BRANCH_SYSCALL) {
		enter_kernel(stack, locate(stack, range->to).function,
			     branch == BRANCH_SYSCALL ? CALL_SYSCALL : CALL_INTERRUPT, next);
	} else if (branch == BRANCH_IRET || branch == BRANCH_SYSRET) {
		/* An iret to the next instruction only serialises the CPU. */
		if (range->to != next && stack->top->call.function->in_kernel)
			leave_kernel_code(stack, range->to);
	} else if (unlikely(stack->top->hidden) &&
		   (top_role(stack) == ROLE_STUB || top_role(stack) == ROLE_PLT)) {
		follow_stub(stack, range);
	} else if (branch == BRANCH_RETURN) {
		return_to(stack, range->to);
	} else if (branch == BRANCH_CALL || branch == BRANCH_INDIRECT_CALL) {
		struct spot target = locate(stack, range->to);

		if (is_real_call(stack, range, target))
			call_function(stack, target.at_start ? target.function : callee_at(stack, range->to),
				      next);
	} else if (branch == BRANCH_ABORT) {
		unwind_by_function(stack, locate(stack, range->to).function);
	} else {
		jump(stack, range->from, range->to, branch == BRANCH_INDIRECT_JUMP || branch == BRANCH_FAR);
	}
	stack->site = 0;
}

/* Nearly all are plain calls and their returns, which need not pay for the registers of the other rules. */
void follow_branch(struct stack *stack, const struct flow_event *range)
{
	const struct stack_frame *top = stack->top;
	bool is_plain = top->call.function->role == ROLE_PLAIN;
	uint64_t next = range->from + range->size;

	if (is_plain && range->branch == BRANCH_RETURN && range->to == top->return_address &&
	    top->call.kind == CALL_FUNCTION) {
		stack_unwind_to(stack, top->below);
		return;
	}
	if (is_plain && range->branch == BRANCH_CALL && range->to != next) {
		struct spot target = locate(stack, range->to);

		if (target.at_start && target.function->role == ROLE_PLAIN) {
			stack_push(stack, target.function, CALL_FUNCTION, 0, next);
			return;
		}
	}
	follow_any_branch(stack, range);
}

void follow_presence(struct stack *stack, uint64_t address)
{
	if (!stack->top && !is_thunk(locate(stack, address).function))
		stack_open(stack, locate(stack, address).function, false);
}

/* It may be a guest's, which stops at each exit to its host. */
static bool is_imported(const struct stack *stack)
{
	const char *reason = stack->replay->recording->manifest.trigger.reason;

	return reason && streq(reason, "import");
}

/* A trace of one task stops somewhere inside the scheduler, and goes on somewhere else in it. */
static void pause_in_scheduler(struct stack *stack, uint64_t address)
{
	struct stack_frame *frame = stack->top;

	while (frame && frame->call.function->role != ROLE_SCHEDULER)
		frame = reachable_below(stack, frame);
	if (frame) {
		stack_unwind_to(stack, frame);
		stack->adrift = true;
	} else if (is_imported(stack)) {
		stack_push(stack, stack->replay->functions.untraced_kernel, CALL_INTERRUPT, 0, address);
	} else {
		stack_close(stack);
	}
}

void follow_departure(struct stack *stack, const struct departure *departure, uint64_t to)
{
	const struct manifest *manifest = &stack->replay->recording->manifest;
	const struct function *kernel = stack->replay->functions.untraced_kernel;
	uint64_t next = departure->next;
	struct stack_frame *frame = returning_frame(stack);

	if (departure->branch == BRANCH_SYSCALL)
		stack_push(stack, kernel, CALL_SYSCALL, 0, next);
	else if (departure->branch == BRANCH_INTERRUPT &&
		 (to || !manifest->recorder.kernel || !is_kernel_address(stack->replay->recording, next)))
		stack_push(stack, kernel, CALL_INTERRUPT, 0, next);
	else if (departure->branch == BRANCH_INTERRUPT && manifest->recorder.scope)
		pause_in_scheduler(stack, next);
	else if (departure->branch == BRANCH_CALL || departure->branch == BRANCH_INDIRECT_CALL)
		stack_push(stack, to ? callee_at(stack, to) : kernel, CALL_FUNCTION, 0, next);
	else if (departure->branch == BRANCH_SYSRET || departure->branch == BRANCH_IRET ||
		 (frame == stack->floor && to))
		stack_finish(stack);
	else if (to && !enters_kernel(frame))
		stack_unwind_to(stack, frame->below); /* a return or a tail call out of an address filter */
}

void follow_arrival(struct stack *stack, uint64_t address)
{
	struct spot target = locate(stack, address);

	if (!stack->top) {
		if (!is_thunk(target.function))
			stack_open(stack, target.function, function_kind(target.function) != CALL_FUNCTION);
		return;
	}
	if (stack->adrift)
		return;

	bool resumes = enters_kernel(stack->top) &&
		       stack->top->call.function == stack->replay->functions.untraced_kernel;
	/* A guest goes on behind an instruction that its host has emulated. */
	uint64_t emulated = is_imported(stack) ? INSTRUCTION_MAX : 0;

	if (resumes && (!target.function->in_kernel || address - stack->top->return_address <= emulated))
		leave_kernel_code(stack, address);
	else if (unwind_by_address(stack, address))
		return;
	else if (target.at_start && stack->top != stack->floor)
		stack_push(stack, target.function, CALL_FUNCTION, CALL_TAIL, 0);
	else
		stack_open(stack, target.function, false);
	stack->site = 0;
}

bool runs_in_thunk(struct stack *stack, uint64_t address)
{
	return stack->top->hidden || is_thunk(locate(stack, address).function);
}
