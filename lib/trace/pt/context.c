/* Which task a walker is in, and which version of the code it sees. */
#include "lib/trace/pt/walker.h"

/* The kernel reports some pokes only after other CPUs can run the new bytes. */
#define POKE_REPORT_DELAY (5 * NSEC_PER_MSEC)
/* With MTC, the lack of one says that no more time than this has passed. */
#define MTC_SILENCE_MAX (10 * NSEC_PER_USEC)

struct flow_event *walker_add(struct walker *w, enum flow_kind kind)
{
	static _Thread_local struct flow_event scratch;
	struct flow_event *event = flow_chunk_add(w->chunk, kind, walker_now(w));

	w->out_of_memory = w->out_of_memory || !event;
	return event ? event : &scratch;
}

/* Nothing later than this event is known. */
static uint64_t bound_after(const struct walker *w, const struct trace_event *event)
{
	return w->recording->manifest.pt.mtc ? event->time + MTC_SILENCE_MAX
					     : MAX(event->time, w->cpu->info->frozen_at);
}

/* A time that the instructions of the current trace event ran before. */
static uint64_t upper_bound(struct walker *w)
{
	if (w->later <= w->event)
		for (w->later = w->event + 1; w->later < w->events_end && w->later->time <= w->event->time;)
			w->later++;
	return w->later < w->events_end ? w->later->time : bound_after(w, w->event);
}

uint64_t walker_horizon(const struct walker *w)
{
	/*
	 * Code is taken as new as a poke that is reported late, and without times as it was at the trigger.
	 */
	return w->sync->time ? saturating_add(bound_after(w, w->events_end - 1), POKE_REPORT_DELAY)
			     : TIME_NEVER - 1;
}

static const struct task_switch *next_switch(const struct walker *w)
{
	size_t next = w->state.switch_index + 1;

	return next < w->cpu->switch_count ? &w->cpu->switches[next] : NULL;
}

static struct task_id current_task(const struct walker *w)
{
	return w->task_in_doubt ? (struct task_id){TASK_UNKNOWN, TASK_UNKNOWN}
				: w->cpu->switches[w->state.switch_index].task;
}

static bool in_user_code(const struct walker *w)
{
	return w->state.flowing && !is_kernel_address(w->recording, w->place.code.region.start);
}

static void set_deadline(struct walker *w)
{
	const struct task_switch *next = in_user_code(w) ? NULL : next_switch(w);

	w->deadline = MIN(next ? next->in_time : TIME_NEVER, w->place.code.region.span.until);
}

static void set_task(struct walker *w, size_t switch_index, bool in_doubt)
{
	struct task_id before = current_task(w);

	w->state.switch_index = switch_index;
	w->task_in_doubt = in_doubt;

	struct task_id task = current_task(w);

	if (task.pid != before.pid || task.tid != before.tid)
		walker_add(w, FLOW_TASK)->task = task;
	set_deadline(w);
}

void walker_open_task(struct walker *w)
{
	w->state.switch_index = recording_switch_at(w->cpu, w->time);
	w->chunk->first_switch_index = w->state.switch_index;
	w->task_in_doubt = false;
	walker_add(w, FLOW_TASK)->task = current_task(w);
}

bool walker_task_is_certain(const struct walker *w, uint64_t time)
{
	size_t next = recording_switch_at(w->cpu, time) + 1;

	return w->recording->manifest.pt.mtc &&
	       (next == w->cpu->switch_count || w->cpu->switches[next].out_time > time + MTC_SILENCE_MAX);
}

/* A trace of user code alone, dated only at each PSB, cannot tell on which side of a switch it starts. */
static bool start_is_ambiguous(struct walker *w, const struct task_switch *next)
{
	const struct manifest *manifest = &w->recording->manifest;

	return next && w->time && !manifest->recorder.kernel && !manifest->pt.mtc && !manifest->pt.cyc &&
	       !(w->event->flags & EVENT_FRESH_TSC) && next->out_time < upper_bound(w);
}

void walker_follow_switches(struct walker *w, bool starting)
{
	const struct task_switch *switches = w->cpu->switches;
	size_t index = w->state.switch_index, count = w->cpu->switch_count;

	/* Tasks change only in the kernel, whatever the clocks say. */
	if (in_user_code(w))
		return;
	/* Trace time lags, so a start in the middle of a switch belongs to the task after it. */
	while (w->time && index + 1 < count &&
	       (starting ? switches[index + 1].out_time : switches[index + 1].in_time) <= w->time)
		index++;
	set_task(w, index,
		 starting && start_is_ambiguous(w, index + 1 < count ? &switches[index + 1] : NULL));
}

void walker_pass_task_switch(struct walker *w)
{
	walker_follow_switches(w, false);

	const struct task_switch *next = next_switch(w);

	if (!next || !w->time || next->out_time > upper_bound(w))
		return;
	set_task(w, w->state.switch_index + 1, false);
	w->code_floor = MAX(w->code_floor, next->out_time);
}

/* Untimed code is taken as it was at the trigger. */
static uint64_t code_time(const struct walker *w)
{
	return MAX(w->time ? w->time : w->recording->manifest.trigger.time, w->code_floor);
}

/* Whether to pass on from code that held until this time to the next version. */
static bool takes_newer(struct walker *w, uint64_t until, uint64_t delay, bool older_is_absent)
{
	const struct assumptions *assumptions = w->assumptions;

	if (until == TIME_NEVER || until <= code_time(w) || saturating_sub(until, delay) > upper_bound(w))
		return false;
	if (!older_is_absent) {
		size_t choice = w->choices++;

		if (w->late_taken == assumptions->late_count || assumptions->late[w->late_taken] != choice)
			return false;
		w->late_taken++;
	}
	w->code_floor = until;
	return true;
}

void walker_choose_version(struct walker *w)
{
	struct block *patched = w->block;
	struct time_span span;

	do
		w->block = block_version(&w->graph, w->place.section, &w->place.code, patched, code_time(w),
					 &span);
	while (takes_newer(w, span.until, POKE_REPORT_DELAY, w->block->kind == BLOCK_MISSING));
}

static bool serves(const struct code_place *place, int32_t pid, uint64_t address, uint64_t time,
		   unsigned mode)
{
	return code_region_holds(&place->code, address, time) && place->pid == pid &&
	       (!place->section || place->section->mode == mode);
}

static const struct code_place *find_place(struct walker *w, uint64_t address, unsigned mode)
{
	int32_t pid = is_kernel_address(w->recording, address) ? KERNEL_PID : current_task(w).pid;
	uint8_t *hint = walker_place_hint(w, address);
	uint64_t time = code_time(w);

	for (size_t tried = 0; tried < PLACES_CACHED; tried++, *hint = (*hint + 1) % PLACES_CACHED)
		if (serves(&w->places[*hint], pid, address, time, mode))
			return &w->places[*hint];
	*hint = w->next_place++ % PLACES_CACHED;

	struct code_place *place = &w->places[*hint];

	*place = (struct code_place){.pid = pid};
	code_find(w->recording, pid, address, time, &place->code);
	if (place->code.cause == GAP_NONE) {
		place->section = graph_section(&w->graph, &place->code, mode);
		w->out_of_memory = w->out_of_memory || !place->section;
	}
	return place;
}

static void judge_mutable_code(struct walker *w)
{
	const struct mapping *mapping = w->place.code.region.mapping;

	if (!w->place.section || !(mapping->map->flags & MAP_FLAG_MUTABLE))
		return;
	for (size_t i = 0; i < w->assumptions->distrusted_count; i++) {
		if (w->assumptions->distrusted[i] == mapping) {
			w->place.section = NULL;
			w->place.code.cause = GAP_CODE_CHANGED;
			return;
		}
	}
	w->suspect = mapping;
}

struct block *walker_block(struct walker *w, uint64_t offset)
{
	struct block *block = NULL;

	if (w->place.section) {
		block = graph_block(&w->graph, w->place.section, &w->place.code, offset);
		w->out_of_memory = w->out_of_memory || !block;
	}
	if (block)
		return block;
	w->nowhere = (struct block){.offset = offset, .kind = BLOCK_MISSING};
	return &w->nowhere;
}

void walker_go_to(struct walker *w, uint64_t address, unsigned mode)
{
	const struct code_place *place;

	do
		place = find_place(w, address, mode);
	while (takes_newer(w, place->code.region.span.until, 0,
			   place->code.cause == GAP_UNMAPPED || place->code.cause == GAP_TRIMMED));

	w->place = *place;
	judge_mutable_code(w);
	w->block = walker_block(w, address - w->place.code.bias);
	set_deadline(w);
}

void walker_refresh(struct walker *w)
{
	walker_follow_switches(w, false);
	if (w->state.flowing && w->place.section && w->time >= w->place.code.region.span.until)
		walker_go_to(w, walker_address(w), w->place.section->mode);
}

bool walker_is_return_address(struct walker *w, uint64_t address, unsigned mode)
{
	struct instruction call;
	struct code_region code;
	uint8_t bytes[INSTRUCTION_MAX];

	if (is_kernel_address(w->recording, address))
		return false;
	code_find(w->recording, w->place.pid, address, code_time(w), &code);
	if (code.cause != GAP_NONE || !code.object)
		return false;

	const struct object_symbol *symbol = object_symbol_at(code.object, address - code.bias);

	if (symbol && symbol->offset == address - code.bias)
		return false;
	for (unsigned size = 2; size <= MIN(sizeof(bytes), address - code.region.start); size++)
		if (code_read(w->recording, &code, address - size, code_time(w), bytes, size, NULL) ==
			    (int)size &&
		    instruction_decode(bytes, size, mode, &call) >= 0 && call.size == size &&
		    (call.branch == BRANCH_CALL || call.branch == BRANCH_INDIRECT_CALL))
			return true;
	return false;
}

/* It goes on behind the instruction, or at it if the call is restarted. */
static bool is_system_call_return(struct walker *w, uint64_t address)
{
	static const uint8_t syscall[] = {0x0f, 0x05};
	uint8_t bytes[2 * sizeof(syscall)] = {0};
	struct code_region code;

	address -= sizeof(syscall);
	code_find(w->recording, current_task(w).pid, address, code_time(w), &code);
	return code.cause == GAP_NONE &&
	       code_read(w->recording, &code, address, code_time(w), bytes, sizeof(bytes), NULL) > 0 &&
	       (memcmp(bytes, syscall, sizeof(syscall)) == 0 ||
		memcmp(bytes + sizeof(syscall), syscall, sizeof(syscall)) == 0);
}

/* Guest and host change places only in the kernel, so only where tracing starts. */
bool walker_is_in_unmarked_guest(struct walker *w, const struct trace_event *event)
{
	if (w->unmarked_guests && event->kind == EVENT_ENABLE)
		w->in_unmarked_guest = guest_syncs_is_vcpu(w->unmarked_guests, current_task(w).tid) &&
				       event->ip != w->vcpu_left_at && !is_system_call_return(w, event->ip);
	/* Where all have the host's clock, a PSB does not tell whose code it is in. */
	if (w->unmarked_guests && event->kind == EVENT_SYNC && !w->unmarked_guests->host_times.until)
		w->in_unmarked_guest = guest_syncs_is_vcpu(w->unmarked_guests, current_task(w).tid);
	return w->in_unmarked_guest;
}
