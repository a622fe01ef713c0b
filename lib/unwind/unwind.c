#include "lib/unwind/unwind.h"

#include <elf.h>

#include "common/format/journal/call-chain.h"
#include "lib/model/samples.h"
#include "lib/unwind/frame-pointers.h"

enum { RULES_TRIED_MAX = 256 };

struct unwinder {
	struct code_context context;
	struct frame_tables tables;
	const struct perf_sample *sample;
	struct chain chain;
	struct chain_sieve sieve;
	struct chain_checker checker;
};

struct unwinder *unwinder_new(struct recording *recording)
{
	struct unwinder *u = calloc(1, sizeof(*u));

	if (u) {
		u->context.recording = recording;
		u->tables.shortage = &recording->shortage;
		u->sieve.history = recording->history;
		u->checker.recording = recording;
		u->checker.tables = &u->tables;
	}
	return u;
}

void unwinder_free(struct unwinder *u)
{
	if (u)
		frame_tables_done(&u->tables);
	free(u);
}

static bool is_address(uint64_t entry)
{
	return entry < (uint64_t)PERF_CONTEXT_MAX;
}

static Dwarf_Frame *rules_at(struct unwinder *u, uint64_t address)
{
	struct code_region code;

	code_find(u->context.recording, u->context.pid, address, u->context.time, &code);
	if (code.cause != GAP_NONE || !code.object || is_kernel_address(u->context.recording, address))
		return NULL;
	return frame_tables_find(&u->tables, code.object, address - code.bias);
}

/* The kernel has a signal's handler return to code that no call precedes. */
static bool is_signal_return(struct unwinder *u, uint64_t address)
{
	Dwarf_Frame *rules = rules_at(u, address - 1);
	bool is_signal = false;

	return rules && dwarf_frame_info(rules, NULL, NULL, &is_signal) >= 0 && is_signal;
}

/* `callee` is an address in the function that must have been called from there, or 0 for any. */
static bool is_return_address(struct unwinder *u, const struct registers *caller, uint64_t callee)
{
	uint64_t target;

	if (!call_site_before(&u->context, caller->architecture->machine, caller->pc, &target))
		return is_signal_return(u, caller->pc);
	return !callee || !target || call_site_leads_to(&u->context, target, callee);
}

enum walk_result {
	WALK_WHOLE,
	WALK_SHORT,   /* the stack's bytes or the tables ended first */
	WALK_REFUTED, /* what the rules took for a return address is none */
};

/* Appends the user part of the chain. With `doubted`, the first address may not be the registers' own. */
static enum walk_result walk_stack(struct unwinder *u, struct registers frame, bool doubted)
{
	unsigned pointer = frame.architecture->stack_pointer;
	const struct stack_copy stack = {frame.values[pointer], u->sample->stack, u->sample->stack_size};
	bool is_return = false;

	for (bool first = true;
	     (is_return || chain_add(&u->chain, PERF_CONTEXT_USER)) && chain_add(&u->chain, frame.pc);
	     first = false) {
		Dwarf_Frame *rules = rules_at(u, frame.pc - is_return);
		struct registers caller;
		enum frame_result result = FRAME_UNKNOWN;

		if (rules)
			result = frame_step(rules, &stack, &frame, &caller);
		else if (!is_return && call_site_in_stub(&u->context, frame.pc))
			result = frame_step_from_entry(&stack, &frame, &caller);
		if (result == FRAME_OUTERMOST || result == FRAME_UNKNOWN)
			return first && doubted            ? WALK_REFUTED
			       : result == FRAME_OUTERMOST ? WALK_WHOLE
							   : WALK_SHORT;
		is_return = result == FRAME_CALLER;
		if (is_return && (caller.values[pointer] < frame.values[pointer] + !first ||
				  !is_return_address(u, &caller, first && doubted ? frame.pc : 0)))
			return WALK_REFUTED;
		frame = caller;
	}
	return WALK_SHORT;
}

/* The callers that a doubted address has under the rules tried so far. */
struct readings {
	size_t start; /* where the user part goes in the unwinder's chain */
	struct chain first;
	bool differ;
};

static void try_reading(struct unwinder *u, struct registers registers, uint64_t pc,
			struct readings *readings)
{
	uint64_t own = registers.pc;

	registers.pc = pc;

	enum walk_result result = walk_stack(u, registers, true);

	if (result != WALK_REFUTED && u->chain.count > readings->start + 2) {
		u->chain.entries[readings->start + 1] = own;
		if (result == WALK_SHORT)
			chain_add(&u->chain, CHAIN_CUT);
		if (!readings->first.count)
			readings->first = u->chain;
		readings->differ |= readings->first.count != u->chain.count ||
				    memcmp(readings->first.entries, u->chain.entries,
					   u->chain.count * sizeof(uint64_t)) != 0;
	}
	u->chain.count = readings->start;
}

/*
 * The stack is that of some later point, as a rule in the same function. A stale return address can pass
 * every check, so each of the function's frame rules is tried, and the callers hold only if no other ones
 * could. Nor do they after a call that may have gone elsewhere: if the function has returned since, the rules
 * find the return address of its caller, which only the call before it can give away.
 */
static void walk_from_doubted(struct unwinder *u, struct registers registers)
{
	struct readings readings = {.start = u->chain.count};
	uint64_t at = call_site_function_start(&u->context, registers.pc), target;
	struct code_region code;
	Dwarf_Frame *rules;

	try_reading(u, registers, registers.pc, &readings);
	for (int tried = 0; !readings.differ && call_site_same_function(&u->context, at, registers.pc) &&
			    (rules = rules_at(u, at));
	     tried++) {
		try_reading(u, registers, at, &readings);
		readings.differ |= tried == RULES_TRIED_MAX;
		code_find(u->context.recording, u->context.pid, at, u->context.time, &code);
		at += frame_rules_reach(rules, code.object, at - code.bias);
	}
	if (readings.first.count && !readings.differ &&
	    call_site_before(&u->context, registers.architecture->machine,
			     readings.first.entries[readings.start + 2], &target) &&
	    call_site_names(&u->context, target, registers.pc)) {
		u->chain = readings.first;
		return;
	}
	if (chain_add(&u->chain, PERF_CONTEXT_USER))
		chain_add(&u->chain, registers.pc);
	chain_add(&u->chain, CHAIN_CUT);
}

static void add_recorded(struct unwinder *u, size_t from, size_t until)
{
	while (from < until && chain_add(&u->chain, u->sample->chain[from]))
		from++;
	if (from < until)
		chain_add(&u->chain, CHAIN_CUT);
}

/* Generated code has no tables, and often has frame pointers. Nothing says that they lead all the way. */
static void follow_frame_pointers(struct unwinder *u, struct registers frame, size_t user)
{
	const struct perf_sample *sample = u->sample;
	size_t end = user + 2;
	struct code_region code;

	for (; end < sample->chain_count; end++) {
		frame.pc = sample->chain[end];
		code_find(u->context.recording, u->context.pid, frame.pc - 1, u->context.time, &code);
		if (code.cause == GAP_UNMAPPED ||
		    (rules_at(u, frame.pc - 1) && !is_return_address(u, &frame, 0)))
			break;
	}
	add_recorded(u, user, end);
	if (u->chain.entries[u->chain.count - 1] != CHAIN_CUT)
		chain_add(&u->chain, CHAIN_CUT);
}

/*
 * A precise sample's registers hold the address of the event, but the stack was copied at the interrupt that
 * came later. The recorded chain starts at the interrupt's own address. Newer CPUs give all the event's
 * registers.
 */
static void unwind_user_part(struct unwinder *u, struct registers registers, size_t user)
{
	const struct perf_sample *sample = u->sample;
	uint64_t own = registers.pc,
		 interrupted = user + 1 < sample->chain_count ? sample->chain[user + 1] : 0;
	bool precise = (sample->misc & PERF_RECORD_MISC_EXACT_IP) && own == sample->ip;
	size_t start = u->chain.count;

	if (interrupted && is_address(interrupted))
		registers.pc = interrupted;
	if (interrupted && !rules_at(u, registers.pc) && !call_site_in_stub(&u->context, registers.pc)) {
		follow_frame_pointers(u, registers, user);
		return;
	}
	if (interrupted || !precise) {
		enum walk_result result = walk_stack(u, registers, registers.pc != own);

		if (result == WALK_WHOLE)
			return;
		if (result == WALK_SHORT || registers.pc == own) {
			chain_add(&u->chain, CHAIN_CUT);
			return;
		}
	}
	u->chain.count = start;
	registers.pc = own;
	walk_from_doubted(u, registers);
}

/* The callers hold only from the frame of the precise address's own function on. */
static void put_precise_address_first(struct unwinder *u)
{
	const struct chain *chain = &u->chain;
	uint64_t ip = u->sample->ip;
	bool in_kernel = is_kernel_address(u->context.recording, ip), is_return = false;
	struct chain placed = {{in_kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER, ip}, 2};
	size_t at = 0;

	for (; at < chain->count;
	     is_return = chain->entries[at] == CHAIN_SKIPPED || is_address(chain->entries[at]), at++)
		if (is_address(chain->entries[at]) &&
		    call_site_same_function(&u->context, chain->entries[at] - is_return, ip))
			break;
	if (at == chain->count)
		chain_add(&placed, CHAIN_CUT);
	while (++at < chain->count)
		if (!chain_add(&placed, chain->entries[at]))
			chain_add(&placed, CHAIN_CUT);
	u->chain = placed;
}

/* In the same mode, since a chain may leave out the kernel's part or the program's. */
static bool starts_elsewhere(const struct recording *recording, const uint64_t *chain, size_t count,
			     uint64_t ip)
{
	size_t at = 0;

	while (at < count && !is_address(chain[at]))
		at++;
	return ip && at < count && chain[at] != ip &&
	       (is_kernel_address(recording, chain[at]) || !is_kernel_address(recording, ip));
}

static int unwind_sample(struct unwinder *u, struct recording_cpu *cpu, struct perf_sample *sample)
{
	struct recording *recording = u->context.recording;
	unsigned mode = sample->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	struct registers registers;
	bool has_registers = registers_of_sample(recording->manifest.architecture, sample, &registers);

	if ((mode != PERF_RECORD_MISC_KERNEL && mode != PERF_RECORD_MISC_USER) ||
	    (!has_registers && !starts_elsewhere(recording, sample->chain, sample->chain_count, sample->ip)))
		return 0;
	u->context.pid = sample->origin.pid;
	u->context.time = sample->origin.time;
	u->sample = sample;
	u->chain.count = 0;
	add_recorded(u, 0, has_registers ? sample_user_part(sample) : sample->chain_count);
	if (has_registers && !u->chain.count && mode == PERF_RECORD_MISC_KERNEL && sample->ip)
		u->chain = (struct chain){{PERF_CONTEXT_KERNEL, sample->ip}, 2};
	if (has_registers)
		unwind_user_part(u, registers, sample_user_part(sample));
	if (starts_elsewhere(recording, u->chain.entries, u->chain.count, sample->ip))
		put_precise_address_first(u);
	return samples_own_chain(cpu, sample, u->chain.entries, u->chain.count);
}

/* Files of perf and of format version 1 still have a program's data among the callers. */
static int sift_chain(struct unwinder *u, struct recording_cpu *cpu, struct perf_sample *sample)
{
	size_t sound = chain_sound_length(&u->sieve, sample);

	if (sound == sample->chain_count)
		return 0;
	sound = MIN(sound, (size_t)CHAIN_ROOM - 1);
	sound -= sample->chain[sound - 1] == CHAIN_SKIPPED;
	memcpy(u->chain.entries, sample->chain, sound * sizeof(uint64_t));
	u->chain.entries[sound] = CHAIN_CUT;
	return samples_own_chain(cpu, sample, u->chain.entries, sound + 1);
}

/* Whether the link register names a caller that the frame pointers skip on their way from pc to next. */
static bool is_skipped_caller(struct unwinder *u, uint64_t link, uint64_t pc, uint64_t next)
{
	uint64_t target;

	if (!link || !call_site_before(&u->context, EM_AARCH64, link, &target))
		return false;

	Dwarf_Frame *rules = rules_at(u, pc);
	bool is_own = call_site_same_function(&u->context, link - 1, pc);

	if (rules ? frame_returns_by_link(rules) : call_site_in_stub(&u->context, pc))
		return link != next || is_own;
	/* In a prologue it is saved some instructions before the frame pointer is set. */
	return link != next && !is_own && target && call_site_leads_to(&u->context, target, pc);
}

/*
 * On arm64 a chain skips the caller of a function that has no frame. That of a software event has its first
 * address twice. Returns whether it has left a better one in the unwinder.
 */
static bool mend_arm64_chain(struct unwinder *u, const struct perf_sample *sample, bool is_software)
{
	const char *architecture = u->context.recording->manifest.architecture;
	const uint64_t *chain = sample->chain;
	size_t count = sample->chain_count, pc = sample_user_part(sample) + 1;

	if (!architecture || !streq(architecture, "aarch64"))
		return false;
	u->context.pid = sample->origin.pid;
	u->context.time = sample->origin.time;
	u->sample = sample;

	bool repeats = is_software && pc > 3 && chain[1] == chain[2];
	bool skips = pc < count && is_address(chain[pc]) &&
		     is_skipped_caller(u, sample_link(sample), chain[pc], pc + 1 < count ? chain[pc + 1] : 0);

	u->chain.count = 0;
	for (size_t i = 0; i < count; i++)
		if ((!(repeats && i == 2) && !chain_add(&u->chain, chain[i])) ||
		    (skips && i == pc && !chain_add(&u->chain, sample_link(sample))))
			return chain_add(&u->chain, CHAIN_CUT);
	return repeats || skips;
}

/* Returns whether it has left a marked chain in the unwinder. A trimmed file has its marks already. */
static bool mark_missing(struct unwinder *u, const struct perf_sample *sample)
{
	const struct manifest *manifest = &u->context.recording->manifest;
	struct registers registers;

	return !manifest->trimmed.code && !registers_of_sample(manifest->architecture, sample, &registers) &&
	       chain_mark_missing(&u->checker, sample, &u->chain);
}

static int unwind_samples(struct unwinder *u, struct recording_cpu *cpu, struct perf_sample *samples,
			  size_t count, bool are_software)
{
	int r = 0;

	for (size_t i = 0; i < count && r >= 0; i++) {
		if (mend_arm64_chain(u, &samples[i], are_software))
			r = samples_own_chain(cpu, &samples[i], u->chain.entries, u->chain.count);
		if (r >= 0 && mark_missing(u, &samples[i]))
			r = samples_own_chain(cpu, &samples[i], u->chain.entries, u->chain.count);
		if (r >= 0 && (r = unwind_sample(u, cpu, &samples[i])) >= 0)
			r = sift_chain(u, cpu, &samples[i]);
	}
	return r;
}

int unwind_cpu(struct unwinder *u, struct recording_cpu *cpu)
{
	int r = unwind_samples(u, cpu, cpu->samples, cpu->sample_count, false);

	return r < 0 ? r : unwind_samples(u, cpu, cpu->waits, cpu->wait_count, true);
}

static void set_cause_chain(struct trigger_cause *cause, const struct chain *chain)
{
	cause->chain_count = MIN(chain->count, ARRAY_SIZE(cause->chain));
	memcpy(cause->chain, chain->entries, cause->chain_count * sizeof(*cause->chain));
	if (cause->chain_count < chain->count)
		cause->chain[cause->chain_count - 1] = CHAIN_CUT;
}

void unwind_cause(struct unwinder *u)
{
	struct manifest *manifest = &u->context.recording->manifest;
	struct perf_sample sample = manifest_cause_sample(manifest);

	if (mend_arm64_chain(u, &sample, true))
		set_cause_chain(&manifest->cause, &u->chain);
	chain_sift_cause(&u->sieve, manifest);
	sample = manifest_cause_sample(manifest);
	if (mark_missing(u, &sample))
		set_cause_chain(&manifest->cause, &u->chain);
	manifest->cause.link = 0;
}
