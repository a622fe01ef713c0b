#include "tests/unit/pt-random-cpu.h"

enum {
	FUNCTION_INSTRUCTIONS = 10,
	PSB_PERIOD = 700,
	STACK_DEPTH = 64,
	MTC_TICKS = TSC_PER_CTC << MTC_PERIOD
};

/* Ascending, and far enough apart to need every kind of IP compression. */
static const uint64_t bases[REGIONS] = {0x400000, 0x7f1200400000, 0xff000000400000, 0xffffffff81000000};

struct cpu {
	struct random_run *run;
	struct fixture *f;
	uint64_t seed;
	unsigned habits;
	size_t at; /* the next instruction */
	uint64_t tsc, cycles;
	uint8_t ratio;
	char outcomes[48];
	uint64_t deferred[48];
	size_t outcome_count, deferred_count, last_sync;
	size_t stack[STACK_DEPTH], depth;
	bool in_transaction;
};

static bool one_in(struct cpu *cpu, uint64_t n)
{
	return random_below(&cpu->seed, n) == 0;
}

/* Where the direct branch at index i leads in a program of functions. Calls go to later ones. */
static size_t routine_target(struct cpu *cpu, size_t i, enum branch_kind kind)
{
	size_t next_function = (i / FUNCTION_INSTRUCTIONS + 1) * FUNCTION_INSTRUCTIONS;
	size_t later_functions = (REGION_INSTRUCTIONS - next_function) / FUNCTION_INSTRUCTIONS;

	if (kind == BRANCH_CALL && later_functions)
		return next_function + random_below(&cpu->seed, later_functions) * FUNCTION_INSTRUCTIONS;
	return i + 1 + random_below(&cpu->seed, next_function - i - 1);
}

static void write_region(struct cpu *cpu, size_t region)
{
	static const struct {
		enum branch_kind kind;
		uint8_t size, bytes[6];
	} forms[] = {
		{BRANCH_NONE, 4, {0xf3, 0x0f, 0xae, 0xe0}}, /* ptwrite */
		{BRANCH_NONE, 1, {0x90}},
		{BRANCH_NONE, 3, {0x48, 0x89, 0xc3}},
		{BRANCH_NONE, 5, {0xb8, 0xc3, 0xe8, 0xcc, 0xe9}},
		{BRANCH_CONDITIONAL, 6, {0x0f, 0x84}},
		{BRANCH_CONDITIONAL, 6, {0x0f, 0x8f}},
		{BRANCH_JUMP, 5, {0xe9}},
		{BRANCH_CALL, 5, {0xe8}},
		{BRANCH_INDIRECT_CALL, 2, {0xff, 0xd0}},
		{BRANCH_RETURN, 1, {0xc3}},
		{BRANCH_RETURN, 3, {0xc2, 8, 0}},
		{BRANCH_SYSCALL, 2, {0x0f, 0x05}},
		{BRANCH_IRET, 2, {0x48, 0xcf}},
		{BRANCH_INDIRECT_JUMP, 2, {0xff, 0xe0}},
	};
	static const uint8_t routine_forms[] = {1, 2, 3, 4, 4, 5, 6, 7, 7, 7}, routine_end = 9;
	struct random_instruction *program = cpu->run->program + region * REGION_INSTRUCTIONS;
	bool routine = cpu->habits & HABIT_ROUTINE;
	uint8_t code[REGION_INSTRUCTIONS * 6];
	size_t size = 0;

	for (size_t i = 0; i < REGION_INSTRUCTIONS; i++) {
		size_t form = i + 3 < REGION_INSTRUCTIONS ? random_below(&cpu->seed, ARRAY_SIZE(forms))
							  : ARRAY_SIZE(forms) - 1;

		if (routine && i + 3 < REGION_INSTRUCTIONS)
			form = routine_forms[random_below(&cpu->seed, sizeof(routine_forms))];
		if (routine && ((i + 1) % FUNCTION_INSTRUCTIONS == 0 || i + 3 >= REGION_INSTRUCTIONS))
			form = routine_end;
		program[i] = (struct random_instruction){bases[region] + size, forms[form].kind,
							 forms[form].size, form == 0, 0};
		memcpy(code + size, forms[form].bytes, forms[form].size);
		size += forms[form].size;
	}
	for (size_t i = 0; i < REGION_INSTRUCTIONS; i++) {
		enum branch_kind kind = program[i].kind;
		uint64_t next = program[i].address + program[i].size;

		if (kind != BRANCH_CONDITIONAL && kind != BRANCH_JUMP && kind != BRANCH_CALL)
			continue;

		/* Direct branches go forward, since no trace tells how often a loop of them ran. */
		size_t lowest = kind == BRANCH_CONDITIONAL ? 0 : i + 1;
		size_t target = lowest + random_below(&cpu->seed, REGION_INSTRUCTIONS - lowest);

		if (routine)
			target = routine_target(cpu, i, kind);
		target += kind == BRANCH_CONDITIONAL && target == i + 1;

		int32_t displacement = (int32_t)(program[target].address - next);

		program[i].target = region * REGION_INSTRUCTIONS + target;
		memcpy(code + (next - bases[region]) - 4, &displacement, 4);
	}

	size_t first = routine ? program[8 * FUNCTION_INSTRUCTIONS].address - bases[region] : size;

	fixture_map(cpu->f, 0, KERNEL_PID, bases[region], code, first, NULL);
	if (first < size)
		fixture_map(cpu->f, 0, KERNEL_PID, bases[region] + first, code + first, size - first, NULL);
}

static uint64_t ip(const struct cpu *cpu)
{
	return cpu->run->program[cpu->at].address;
}

static void note_branch(struct cpu *cpu, uint64_t from)
{
	struct random_run *run = cpu->run;

	assert_int_equal(ARRAY_RESERVE(run->branches, run->branch_capacity, run->branch_count + 1), 0);
	run->branches[run->branch_count++] = (struct taken){from, ip(cpu), cpu->tsc};
}

static void put_cycles(struct cpu *cpu)
{
	if ((cpu->habits & HABIT_CYC) && cpu->cycles)
		PUT(cpu->f, ppt_cyc, .cyc = {cpu->cycles});
	cpu->cycles = 0;
}

static void flush(struct cpu *cpu)
{
	put_cycles(cpu);
	cpu->outcomes[cpu->outcome_count] = 0;
	if (cpu->outcome_count)
		put_tnt(cpu->f, cpu->outcomes);
	for (size_t i = 0; i < cpu->deferred_count; i++)
		put_ip(cpu->f, ppt_tip, cpu->deferred[i]);
	cpu->outcome_count = cpu->deferred_count = 0;
}

static void add_outcome(struct cpu *cpu, bool taken)
{
	cpu->outcomes[cpu->outcome_count++] = taken ? 'T' : 'N';
	if (cpu->outcome_count == (cpu->habits & HABIT_LONG_TNT ? 47U : 6U))
		flush(cpu);
}

static void go_anywhere(struct cpu *cpu)
{
	cpu->at = random_below(&cpu->seed, ARRAY_SIZE(cpu->run->program));
}

static void put_target(struct cpu *cpu, bool may_defer)
{
	if (may_defer && (cpu->habits & HABIT_DEFERRED_TIP) && cpu->outcome_count &&
	    cpu->deferred_count < ARRAY_SIZE(cpu->deferred)) {
		cpu->deferred[cpu->deferred_count++] = ip(cpu);
		return;
	}
	flush(cpu);
	put_ip(cpu->f, ppt_tip, ip(cpu));
}

static void push(struct cpu *cpu, size_t next)
{
	if (cpu->depth == STACK_DEPTH)
		memmove(cpu->stack, cpu->stack + 1, --cpu->depth * sizeof(cpu->stack[0]));
	cpu->stack[cpu->depth++] = next;
}

static void do_return(struct cpu *cpu)
{
	bool known = cpu->depth > 0;

	if (known)
		cpu->at = cpu->stack[--cpu->depth];
	if (!known || ((cpu->habits & HABIT_RETPOLINES) && one_in(cpu, 3))) {
		go_anywhere(cpu);
		put_target(cpu, false);
	} else if (cpu->habits & HABIT_NO_RETURN_COMPRESSION) {
		put_target(cpu, false);
	} else {
		add_outcome(cpu, true);
	}
}

static void pass_time(struct cpu *cpu)
{
	uint64_t cycles = 1 + random_below(&cpu->seed, 30), period = cpu->tsc / MTC_TICKS;

	cpu->cycles += cycles;
	cpu->tsc += cycles * NONTURBO_RATIO / cpu->ratio;
	if (cpu->tsc / MTC_TICKS != period) {
		flush(cpu);
		PUT(cpu->f, ppt_mtc, .mtc = {(uint8_t)(cpu->tsc / MTC_TICKS)});
	}
}

/* Returns whether the trace has to tell where the instruction went. */
static bool execute(struct cpu *cpu)
{
	struct random_run *run = cpu->run;
	const struct random_instruction *instruction = &run->program[cpu->at++];
	enum branch_kind kind = instruction->kind;
	bool taken = kind != BRANCH_NONE;

	pass_time(cpu);
	assert_int_equal(ARRAY_RESERVE(run->truth, run->capacity, run->count + 1), 0);
	run->truth[run->count++] = (struct executed){instruction->address, cpu->tsc};

	if (kind == BRANCH_INDIRECT_CALL || (kind == BRANCH_CALL && instruction->target != cpu->at))
		push(cpu, cpu->at);
	if (kind == BRANCH_CONDITIONAL) {
		taken = one_in(cpu, cpu->habits & HABIT_ROUTINE ? 8 : 2);
		cpu->at = taken ? instruction->target : cpu->at;
		add_outcome(cpu, taken);
	} else if (kind == BRANCH_JUMP || kind == BRANCH_CALL) {
		cpu->at = instruction->target;
	} else if (kind == BRANCH_RETURN) {
		do_return(cpu);
	} else if (kind != BRANCH_NONE) {
		go_anywhere(cpu);
		put_target(cpu, true);
	} else if (instruction->ptwrite && (cpu->habits & HABIT_SIDE_PACKETS)) {
		flush(cpu);
		PUT(cpu->f, ppt_ptw, .ptw = {.payload = 0x82028202, .ip = 1});
		put_ip(cpu->f, ppt_fup, instruction->address);
	}
	if (taken)
		note_branch(cpu, instruction->address);
	return kind != BRANCH_NONE && kind != BRANCH_JUMP && kind != BRANCH_CALL;
}

static void put_transaction(struct cpu *cpu, bool aborts)
{
	cpu->in_transaction = !cpu->in_transaction;
	PUT(cpu->f, ppt_mode, .mode = {pt_mol_tsx, {.tsx = {.intx = cpu->in_transaction, .abrt = aborts}}});
}

static void put_side_packets(struct cpu *cpu)
{
	PUT(cpu->f, ppt_pad);
	PUT(cpu->f, ppt_mnt, .mnt = {0x8202000000000000});
	if (one_in(cpu, 2)) {
		PUT(cpu->f, ppt_mwait, .mwait = {1, 1});
		PUT(cpu->f, ppt_pwre, .pwre = {1, 0, 0});
		PUT(cpu->f, ppt_exstop, .exstop = {1});
		put_ip(cpu->f, ppt_fup, ip(cpu));
		PUT(cpu->f, ppt_pwrx, .pwrx = {1, 1, 1, 0, 0});
	}
}

static void interrupt(struct cpu *cpu)
{
	uint64_t from = ip(cpu);

	if (cpu->in_transaction)
		put_transaction(cpu, true);
	put_ip(cpu->f, ppt_fup, ip(cpu));
	if (cpu->habits & HABIT_SIDE_PACKETS) {
		PUT(cpu->f, ppt_pip, .pip = {0x5000, 0});
		PUT(cpu->f, ppt_vmcs, .vmcs = {0x7000});
	}
	go_anywhere(cpu);
	put_ip(cpu->f, ppt_tip, ip(cpu));
	note_branch(cpu, from);
}

static void synchronise(struct cpu *cpu)
{
	cpu->last_sync = cpu->f->size;
	cpu->depth = 0;
	put_sync(cpu->f, cpu->tsc, ip(cpu));
	PUT(cpu->f, ppt_cbr, .cbr = {cpu->ratio});
}

static void overflow(struct cpu *cpu)
{
	flush(cpu);
	PUT(cpu->f, ppt_ovf);
	go_anywhere(cpu);
	put_ip(cpu->f, ppt_fup, ip(cpu));
	cpu->depth = 0;
	cpu->run->overflows++;
}

static void be_disturbed(struct cpu *cpu)
{
	flush(cpu);
	if (cpu->f->size - cpu->last_sync > PSB_PERIOD && !cpu->in_transaction) {
		synchronise(cpu);
	} else if ((cpu->habits & HABIT_TRANSACTIONS) && one_in(cpu, 3)) {
		put_transaction(cpu, false);
		put_ip(cpu->f, ppt_fup, ip(cpu));
	} else if ((cpu->habits & HABIT_SIDE_PACKETS) && one_in(cpu, 3)) {
		put_side_packets(cpu);
	} else if ((cpu->habits & HABIT_CYC) && one_in(cpu, 3)) {
		/* The report lags the change, so estimates from cycles run both slow and fast. */
		PUT(cpu->f, ppt_cbr, .cbr = {cpu->ratio});
		cpu->ratio = (uint8_t)(8 + random_below(&cpu->seed, 32));
	} else if (!cpu->in_transaction && one_in(cpu, 4)) {
		put_stop(cpu->f, ip(cpu));
		go_anywhere(cpu);
		put_ip(cpu->f, ppt_tip_pge, ip(cpu));
	} else {
		interrupt(cpu);
	}
}

void random_run(struct random_run *run, uint64_t seed, unsigned habits, uint64_t first_tsc, size_t length)
{
	struct cpu cpu = {.run = run,
			  .f = &run->fixture,
			  .seed = seed,
			  .habits = habits,
			  .tsc = first_tsc,
			  .ratio = NONTURBO_RATIO};

	*run = (struct random_run){0};
	fixture_init(cpu.f);
	cpu.f->seed = &cpu.seed;
	cpu.f->manifest.tsc.reference = first_tsc;
	cpu.f->manifest.pt.mtc = true;
	cpu.f->manifest.pt.cyc = habits & HABIT_CYC;
	cpu.f->manifest.pt.return_compression = !(habits & HABIT_NO_RETURN_COMPRESSION);
	if (habits & HABIT_WITHHELD_CODE)
		cpu.f->withheld = 1 + (unsigned)random_below(&cpu.seed, 20);
	for (size_t region = 0; region < REGIONS; region++)
		write_region(&cpu, region);

	synchronise(&cpu);
	if (habits & HABIT_OVERFLOWS)
		overflow(&cpu);
	for (bool told = false; run->count < length || !told;) {
		if (one_in(&cpu, habits & HABIT_ROUTINE ? 400 : 40))
			be_disturbed(&cpu);
		told = execute(&cpu);
		if (told && (habits & HABIT_OVERFLOWS) && run->count < length && one_in(&cpu, 200))
			overflow(&cpu);
	}
	flush(&cpu);
	if (habits & HABIT_OVERFLOWS) {
		PUT(cpu.f, ppt_ovf);
		run->overflows++;
	} else {
		put_stop(cpu.f, ip(&cpu));
	}
	cpu.f->seed = NULL;
}

void random_run_done(struct random_run *run)
{
	fixture_done(&run->fixture);
	free(run->truth);
	free(run->branches);
}

static int compare_address(const void *key, const void *element)
{
	return COMPARE(*(const uint64_t *)key, ((const struct random_instruction *)element)->address);
}

const struct random_instruction *instruction_at(const struct random_run *run, uint64_t address)
{
	const struct random_instruction *found = bsearch(&address, run->program, ARRAY_SIZE(run->program),
							 sizeof(run->program[0]), compare_address);

	assert_non_null(found);
	return found;
}
