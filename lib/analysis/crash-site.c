#include "lib/analysis/crash-site.h"

#include <elf.h>
#include <inttypes.h>
#include <signal.h>

#include "common/base/text.h"
#include "lib/trace/format.h"
#include "lib/trace/instruction-data.h"

void crash_site_done(struct crash_site *site)
{
	for (size_t i = 0; i < OOPS_FRAMES_MAX; i++)
		free(site->texts[i]);
	free(site->frames);
}

struct source_place crash_frame_source(struct reader *reader, const struct crash_site *site,
				       const struct crash_frame *frame)
{
	if (!frame->address)
		return (struct source_place){0};
	return symbolize_source(reader->symbolizer, site->task.task.pid, frame->address - frame->is_return,
				site->time);
}

static int add_frame(struct crash_site *site, struct crash_frame frame)
{
	if (ARRAY_RESERVE(site->frames, site->frame_capacity, site->frame_count + 1) < 0)
		return -ENOMEM;
	site->frames[site->frame_count++] = frame;
	return 0;
}

/* The calls beneath the kernel's entry at this depth. */
static int add_calls(struct crash_site *site, const struct call_copies *stack, size_t entry)
{
	int r = 0;

	for (const struct call *callee = &stack->calls[entry]; r >= 0 && callee > stack->calls; callee--) {
		const struct function *function = callee[-1].function;

		r = add_frame(site,
			      (struct crash_frame){function->label, function->symbol, function->mapping,
						   callee->site, callee->site != call_site_inside(callee),
						   callee - 1});
	}
	site->callers_unknown = stack->callers_unknown;
	return r;
}

static int add_sampled(struct crash_site *site, const struct frame *frames, size_t count)
{
	int r = 0;

	for (const struct frame *frame = frames; r >= 0 && frame < frames + count; frame++)
		r = add_frame(site, (struct crash_frame){frame->place.label->text, frame->place.symbol,
							 frame->place.mapping, frame->address,
							 frame->is_return, NULL});
	site->callers_unknown = false;
	return r;
}

/* The depth of the kernel's entry from the instruction that crashed, or 0 if the trace does not show that. */
static size_t find_entry(const struct crash_site *site, const struct sighting *sighting, uint64_t address)
{
	const struct call *calls = sighting->stack.calls;
	size_t depth = sighting->task.task.tid == site->task.task.tid ? sighting->stack.depth : 0;

	while (depth > 1 && calls[depth - 2].function->in_kernel)
		depth--;
	return depth > 1 && calls[depth - 1].function->in_kernel &&
			       (!address || calls[depth - 1].site == address)
		       ? depth - 1
		       : 0;
}

/* Where the trace's callers end, the recorded chain may go on. */
static int add_older_callers(struct crash_site *site, const struct frame *chain, size_t count)
{
	uint64_t anchor = site->frames[site->frame_count - 1].address;
	size_t repeats = 0;

	for (size_t i = 0; i < site->frame_count; i++)
		repeats += site->frames[i].address == anchor;
	for (size_t i = 0; anchor && i + 1 < count; i++)
		if (chain[i].address == anchor && --repeats == 0)
			return add_sampled(site, chain + i + 1, count - i - 1);
	return 0;
}

static int find_in_process(struct reader *reader, const struct trigger_state *state, struct crash_site *site)
{
	const struct manifest *manifest = &reader->recording->manifest;
	const struct trigger_cause *cause = &manifest->cause;
	const struct perf_sample sample = manifest_cause_sample(manifest);
	size_t cpu_index = recording_cpu_index(reader->recording, cause->cpu), first = 0;
	struct frame chain[FRAMES_MAX];
	size_t count = sample.chain_count ? symbolize_sample(reader->symbolizer, &sample, chain) : 0;

	task_name_of_sample(reader->recording, &sample, &site->task);
	site->cpu = cause->cpu;
	site->signal = manifest->victim.signal;
	site->has_address = cause->has_address;
	site->address = cause->address;
	site->registers.count = cause->register_count;
	site->registers.known = (1ULL << cause->register_count) - 1;
	memcpy(site->registers.values, cause->registers, sizeof(cause->registers));
	while (first < count &&
	       (chain[first].is_mark || is_kernel_address(reader->recording, chain[first].address)))
		first++;

	uint64_t address = cause->register_count ? cause->registers[cause->register_count - 1]
			   : first < count       ? chain[first].address
						 : 0;
	size_t entry =
		cpu_index < manifest->cpu_count ? find_entry(site, &state->cpus[cpu_index].now, address) : 0;

	if (!entry)
		return add_sampled(site, chain + first, count - first);

	int r = add_calls(site, &state->cpus[cpu_index].now.stack, entry);

	return r >= 0 && site->callers_unknown ? add_older_callers(site, chain + first, count - first) : r;
}

/* Functions of one name differ in their size, or else none is taken. */
static uint64_t find_function(const struct code_region *code, const struct oops_place *place)
{
	const struct object_symbol *found = NULL, *named = NULL;
	size_t count = 0, matches = 0, names = 0;
	const struct object_symbol *symbols = code->object ? object_symbols(code->object, &count) : NULL;

	for (const struct object_symbol *symbol = symbols; count--; symbol++) {
		if (!streq(object_symbol_name(code->object, symbol), place->function))
			continue;
		named = symbol;
		names++;
		found = symbol->size == place->size ? symbol : found;
		matches += symbol->size == place->size;
	}
	found = names == 1 ? named : matches == 1 ? found : NULL;
	return found && place->offset <= found->size ? found->offset + code->bias + place->offset : 0;
}

static uint64_t address_of(struct recording *recording, const struct oops_place *place, uint64_t time)
{
	const struct journal_header *record;
	struct code_region code;
	uint64_t address = 0;

	for (size_t at = 0;
	     !address && journal_next(recording->journal.data, recording->journal.size, &at, &record) > 0;) {
		const struct journal_map *map = (const struct journal_map *)record;

		if (record->type != JOURNAL_MAP ||
		    map->kind != (*place->module ? MAP_KIND_MODULE : MAP_KIND_KERNEL) ||
		    (*place->module && (!startswith(map->name, place->module) ||
					!strchr(".", map->name[strlen(place->module)]))))
			continue;
		code_find(recording, KERNEL_PID, map->start, time, &code);
		if (code.region.mapping && code.region.mapping->map == map)
			address = find_function(&code, place);
	}
	return address;
}

static int add_logged(struct reader *reader, const struct oops *oops, struct crash_site *site)
{
	int r = 0;

	for (size_t i = 0; r >= 0 && i < oops->frame_count; i++) {
		const struct oops_place *logged = &oops->frames[i];
		uint64_t address = address_of(reader->recording, logged, site->time);
		const struct place *place =
			symbolize(reader->symbolizer, KERNEL_PID, address - (i > 0), site->time);
		char text[OOPS_NAME_MAX + 32];

		snprintf(text, sizeof(text), "%s+0x%" PRIx64, logged->function, logged->offset);
		if (address)
			r = add_frame(site, (struct crash_frame){place->label->text, place->symbol,
								 place->mapping, address, i > 0, NULL});
		else if (!(site->texts[i] = strdup(TEXT(text))))
			r = -ENOMEM;
		else
			r = add_frame(site, (struct crash_frame){.label = site->texts[i]});
	}
	return r;
}

/* The trace's fault may be a later one, in the report or after it. */
static bool is_same_fault(struct reader *reader, const struct crash_site *site, const struct call *fault,
			  const struct oops *oops)
{
	uint64_t logged = oops->frame_count ? address_of(reader->recording, oops->frames, site->time) : 0;

	return !logged || logged == fault->site;
}

static int find_in_kernel(struct reader *reader, const struct crash_path *path, struct oops *oops,
			  struct crash_site *site)
{
	const struct manifest *manifest = &reader->recording->manifest;

	oops_parse(manifest->trigger.log ?: manifest->crash.message ?: "", oops);

	bool is_traced = path->sighting && path->fault && path->fault->parent &&
			 path->fault->parent->function->in_kernel &&
			 is_same_fault(reader, site, path->fault, oops);

	if (!oops->is_oops && !(is_traced && manifest_is_of_crash(manifest)))
		return 0;
	site->in_kernel = true;
	site->cpu = path->cpu;
	site->task.task = (struct task_id){TASK_UNKNOWN, TASK_UNKNOWN};
	site->has_address = oops->has_address;
	site->address = oops->address;
	site->registers = oops->registers;
	if (path->sighting)
		site->task = path->sighting->task;
	if (!is_traced)
		return add_logged(reader, oops, site);
	site->event = path->fault->event;
	return add_calls(site, &path->sighting->stack, path->sighting->stack.depth - 1);
}

static bool is_raised_by_instruction(const struct manifest *manifest)
{
	int signal = manifest->victim.signal;

	return manifest->sender.is_kernel &&
	       (signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE);
}

/* Without a trace, a snapshot has no code of the kernel, but its report may. */
static void read_instruction(struct reader *reader, const struct oops *oops, struct crash_site *site)
{
	uint64_t address = site->frames[0].address;
	const struct code_region *code =
		symbolizer_code(reader->symbolizer, site->task.task.pid, address, site->time);
	uint8_t bytes[sizeof(oops->code)];
	int size = code->object ? code_read(reader->recording, code, address, site->time, bytes,
					    sizeof(bytes), NULL)
				: 0;
	uint16_t machine = code->object ? object_info(code->object)->machine : EM_NONE;
	bool is_arm = machine ? machine == EM_AARCH64 : site->registers.count == ARM64_REGISTERS;
	unsigned mode = is_arm ? FLOW_A64 : machine == EM_386 ? FLOW_32BIT : 0;

	if (size <= 0 && address) {
		size = (int)oops->code_size;
		memcpy(bytes, oops->code, sizeof(bytes));
	}
	site->inputs = UINT64_MAX;
	if (size <= 0 || site->frames[0].is_return || machine == EM_ARM)
		return;
	if ((is_arm && trace_load_disassembler(TRACE_CORESIGHT, NULL) < 0) ||
	    instruction_text(bytes, (size_t)size, mode, address, site->instruction,
			     sizeof(site->instruction)) < 0)
		site->instruction[0] = '\0';
	if (mode != FLOW_32BIT)
		site->inputs = instruction_inputs(bytes, (size_t)size, mode);
}

int crash_site_find(struct reader *reader, const struct trigger_state *state, const struct crash_path *path,
		    struct crash_site *site)
{
	const struct manifest *manifest = &reader->recording->manifest;
	CLEANUP(freep) struct oops *oops = calloc(1, sizeof(*oops));

	*site = (struct crash_site){.time = manifest->trigger.time};
	if (!oops)
		return -ENOMEM;

	int r = manifest_is_of_process_crash(manifest) ? find_in_process(reader, state, site)
						       : find_in_kernel(reader, path, oops, site);

	if (r >= 0 && site->frame_count && (site->in_kernel || is_raised_by_instruction(manifest)))
		read_instruction(reader, oops, site);
	return r;
}
