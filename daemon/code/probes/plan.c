/* Follows a function's jumps from its entry, through its cold parts and its tail calls, to find its exits. */
#include "daemon/code/probes/plan.h"

#include <inttypes.h>

#include "daemon/code/probes/instruction.h"
#include "daemon/code/probes/program-functions.h"

enum { PARTS_MAX = 64, PART_SIZE_MAX = 16 * MIB, TAIL_CALLS_MAX = 3, CALLERS_MAX = 16 };

#define RESOLVER_SIZE_MAX (4 * KIB)

/* What is known of one byte of a part. */
enum {
	BYTE_FIRST = 1 << 0, /* of an instruction */
	BYTE_LATER = 1 << 1,
	BYTE_SWEPT = 1 << 2, /* decoded for lying between instructions, and not because a jump leads there */
	BYTE_NAMED = 1 << 3, /* an instruction has its address as an operand */
	BYTE_LITERAL = 1 << 4, /* data, for certain */
	BYTE_TARGET = 1 << 5,  /* of a direct jump */
};

struct part {
	struct function_part code;
	uint8_t *marks;
	unsigned tail_calls; /* that lead here */
	bool is_entered; /* its start has a probe that takes a tail jump for a new call, unless it is told */
	bool has_hidden_paths;
	uint64_t swept_until;
};

struct walk {
	const struct program *program;
	struct probe_plan *plan;
	unsigned tail_calls_max;
	struct part parts[PARTS_MAX];
	size_t part_count;
	bool has_unknown_targets;
	struct place {
		struct part *part;
		uint64_t at; /* from its start */
	} * pending;
	size_t pending_count, pending_capacity;
};

static void walk_done(struct walk *walk)
{
	while (walk->part_count)
		free(walk->parts[--walk->part_count].marks);
	free(walk->pending);
}

static const char *place_text(char out[static 160], const struct function_part *code, uint64_t at)
{
	if (*code->name)
		snprintf(out, 160, "%.128s+%#" PRIx64, code->name, at);
	else
		snprintf(out, 160, "%#" PRIx64, code->start + at);
	return out;
}
#define PLACE(code, at) place_text((char[160]){0}, code, at)

static int decode(const struct program *program, const struct function_part *code, uint64_t at,
		  struct probe_instruction *instruction, struct error *error)
{
	/* A function of unknown size has at least its first instruction. */
	uint64_t size = code->size ?: program->reader.size - code->offset;

	if (!probe_instruction_decode(program->machine, code->start + at, code->bytes + at, size - at,
				      instruction))
		return error_set(error, -EILSEQ, "the bytes at %s are no instruction", PLACE(code, at));
	return 0;
}

/* The end of the sites if there is none. */
static struct probe_site *site_at(struct probe_plan *plan, uint64_t offset)
{
	struct probe_site *site = plan->sites;

	while (site < plan->sites + plan->count && site->offset != offset)
		site++;
	return site;
}

static int add_site(struct walk *walk, const struct function_part *code, uint64_t at, enum probe_role role)
{
	struct probe_plan *plan = walk->plan;
	struct probe_site *site = site_at(plan, code->offset + at);
	struct probe_instruction instruction;
	int r = decode(walk->program, code, at, &instruction, &plan->remark);

	if (r < 0)
		return r;
	if (!instruction.can_be_probed)
		return error_set(&plan->remark, -EOPNOTSUPP,
				 "the kernel cannot safely probe the instruction at %s", PLACE(code, at));
	if (site == plan->sites + PROBE_SITES_MAX)
		return error_set(&plan->remark, -E2BIG, "it has more than %d exits", PROBE_SITES_MAX - 1);
	if (site == plan->sites + plan->count)
		plan->sites[plan->count++] = (struct probe_site){.offset = code->offset + at};
	site->roles |= role;
	return 0;
}

static int visit_later(struct walk *walk, struct part *part, uint64_t at)
{
	if (ARRAY_RESERVE(walk->pending, walk->pending_capacity, walk->pending_count + 1) < 0)
		return error_set(&walk->plan->remark, -ENOMEM, "out of memory");
	walk->pending[walk->pending_count++] = (struct place){part, at};
	return 0;
}

/* entry is the role of a probe on its start, or 0. */
static int add_part(struct walk *walk, const struct function_part *code, unsigned tail_calls, unsigned entry)
{
	if (walk->part_count == PARTS_MAX || code->size > PART_SIZE_MAX)
		return error_set(&walk->plan->remark, -E2BIG, "it is too large");

	struct part *part = &walk->parts[walk->part_count++];

	/* Go resumes a function that has recovered from a panic at a place that no jump leads to. */
	*part = (struct part){.code = *code,
			      .marks = calloc(code->size, 1),
			      .tail_calls = tail_calls,
			      .is_entered = entry,
			      .has_hidden_paths = code->has_landing_pads || code->is_go};
	if (!part->marks)
		return error_set(&walk->plan->remark, -ENOMEM, "out of memory");

	int r = entry ? add_site(walk, code, 0, entry) : 0;

	return r < 0 ? r : visit_later(walk, part, 0);
}

static struct part *part_holding(struct walk *walk, uint64_t address)
{
	for (struct part *part = walk->parts; part < walk->parts + walk->part_count; part++)
		if (address - part->code.start < part->code.size)
			return part;
	return NULL;
}

static int lose_sight(struct walk *walk, const struct part *part, uint64_t at, const char *how)
{
	if (!*walk->plan->remark.text)
		error_format(&walk->plan->remark, 0, false,
			     "a call that leaves at %s, %s, may be timed only up to there",
			     PLACE(&part->code, at), how);
	return add_site(walk, &part->code, at, PROBE_LAST_SIGHT);
}

static bool has_frame(const struct walk *walk, const struct part *part, uint64_t at)
{
	return program_frame_at(walk->program, part->code.start + at) == STACK_FRAME_SET_UP;
}

static bool is_cold_part(const struct function_part *code)
{
	return strstr(code->name, ".cold");
}

static int jump_within(struct walk *walk, struct part *from, uint64_t at, struct part *to, uint64_t target)
{
	int r = to->is_entered && target == to->code.start ? add_site(walk, &from->code, at, PROBE_TAIL_JUMP)
							   : 0;

	to->marks[target - to->code.start] |= BYTE_TARGET;
	return r < 0 ? r : visit_later(walk, to, target - to->code.start);
}

static int follow_jump(struct walk *walk, struct part *from, uint64_t at, uint64_t target)
{
	struct part *known = part_holding(walk, target);
	struct function_part code;

	if (known)
		return jump_within(walk, from, at, known, target);
	if (program_is_plt(walk->program, target))
		return lose_sight(walk, from, at, "by a tail call to a library");
	if (!program_part_at(walk->program, target, &code)) {
		/* It may come back, as a linker's veneer does. */
		from->has_hidden_paths = walk->has_unknown_targets = true;
		return has_frame(walk, from, at) ? 0
						 : lose_sight(walk, from, at, "for code of unknown extent");
	}

	bool is_tail_call = target == code.start && !is_cold_part(&code) && !has_frame(walk, from, at);

	if (is_tail_call && from->tail_calls == walk->tail_calls_max)
		return lose_sight(walk, from, at, "by a tail call");

	int r = add_part(walk, &code, from->tail_calls + is_tail_call, is_tail_call ? PROBE_TAIL_ENTRY : 0);

	return r < 0 ? r : jump_within(walk, from, at, &walk->parts[walk->part_count - 1], target);
}

static int follow(struct walk *walk, struct part *part, uint64_t at,
		  const struct probe_instruction *instruction)
{
	switch (instruction->kind) {
	case INSTRUCTION_RETURN:
		return add_site(walk, &part->code, at, PROBE_RETURN);
	case INSTRUCTION_JUMP:
	case INSTRUCTION_CONDITIONAL_JUMP:
		return follow_jump(walk, part, at, instruction->target);
	case INSTRUCTION_INDIRECT_JUMP:
	case INSTRUCTION_TABLE_JUMP:
		part->has_hidden_paths = walk->has_unknown_targets = true;
		/* A tail call gives up its frame first. Go's compiler makes none through a pointer. */
		if (instruction->kind == INSTRUCTION_TABLE_JUMP || part->code.is_go ||
		    has_frame(walk, part, at))
			return 0;
		return lose_sight(walk, part, at, "by a jump through a pointer");
	default:
		return 0;
	}
}

static void mark_data(struct walk *walk, const struct probe_instruction *instruction)
{
	struct part *part = instruction->data ? part_holding(walk, instruction->data) : NULL;

	if (!part)
		return;

	uint64_t at = instruction->data - part->code.start;

	if (!instruction->literal_size)
		part->marks[at] |= BYTE_NAMED;
	for (uint64_t i = at; i < at + instruction->literal_size && i < part->code.size; i++)
		part->marks[i] |= BYTE_LITERAL;
}

static int mark_code(struct walk *walk, struct part *part, uint64_t at, unsigned size, uint8_t swept)
{
	for (uint64_t i = at; i < at + size; i++) {
		if (part->marks[i] & (BYTE_FIRST | BYTE_LATER))
			return error_set(&walk->plan->remark, -EILSEQ, "its instructions overlap at %s",
					 PLACE(&part->code, i));
		part->marks[i] |= swept | (i == at ? BYTE_FIRST : BYTE_LATER);
	}
	return 0;
}

static bool falls_through(enum probe_instruction_kind kind)
{
	return kind == INSTRUCTION_PLAIN || kind == INSTRUCTION_NOP || kind == INSTRUCTION_CALL ||
	       kind == INSTRUCTION_CONDITIONAL_JUMP;
}

/* Up to an instruction that it has met before, or one that does not go on to the next. */
static int walk_run(struct walk *walk, struct part *part, uint64_t at, uint8_t swept)
{
	struct probe_instruction instruction;
	int r;

	for (; !(part->marks[at] & (BYTE_FIRST | BYTE_LITERAL)); at += instruction.size) {
		if ((r = decode(walk->program, &part->code, at, &instruction, &walk->plan->remark)) < 0 ||
		    (r = mark_code(walk, part, at, instruction.size, swept)) < 0 ||
		    (r = follow(walk, part, at, &instruction)) < 0)
			return r;
		mark_data(walk, &instruction);
		if (!falls_through(instruction.kind))
			break;
		if (at + instruction.size < part->code.size)
			continue;
		/* A function may end in a call that never returns, and in padding. */
		if (swept || instruction.kind == INSTRUCTION_CALL || instruction.kind == INSTRUCTION_NOP)
			break;
		return error_set(&walk->plan->remark, -EILSEQ, "it runs on past its end at %s",
				 PLACE(&part->code, at));
	}
	return 0;
}

static int walk_pending(struct walk *walk, uint8_t swept)
{
	int r = 0;

	while (r >= 0 && walk->pending_count) {
		struct place place = walk->pending[--walk->pending_count];

		r = walk_run(walk, place.part, place.at, swept);
	}
	return r;
}

/* A table or a landing pad of one part can lead into its cold part too. */
static bool has_hidden_paths(const struct walk *walk, const struct part *part)
{
	for (const struct part *other = walk->parts; other < walk->parts + walk->part_count; other++)
		if (other->has_hidden_paths &&
		    (other == part || (!part->is_entered && other->tail_calls == part->tail_calls)))
			return true;
	return false;
}

/* Where jumps that cannot be followed lead somewhere, all that lies between the known instructions is code.
 */
static bool find_gap(struct walk *walk, struct place *gap)
{
	for (struct part *part = walk->parts; part < walk->parts + walk->part_count; part++) {
		if (!has_hidden_paths(walk, part))
			continue;
		for (; part->swept_until < part->code.size; part->swept_until++) {
			if (!(part->marks[part->swept_until] & (BYTE_FIRST | BYTE_LATER | BYTE_LITERAL))) {
				*gap = (struct place){part, part->swept_until};
				return true;
			}
		}
	}
	return false;
}

static int check_for_data(struct walk *walk)
{
	for (const struct part *part = walk->parts; part < walk->parts + walk->part_count; part++) {
		for (uint64_t at = 0; at < part->code.size; at++) {
			uint8_t mark = part->marks[at];

			if ((at && mark & BYTE_NAMED && mark & BYTE_SWEPT) ||
			    (mark & BYTE_LITERAL && mark & (BYTE_FIRST | BYTE_LATER)))
				return error_set(&walk->plan->remark, -EILSEQ,
						 "what is at %s may be code or data", PLACE(&part->code, at));
		}
	}
	return 0;
}

static int walk_function(struct walk *walk, const struct function_part *function, unsigned entry)
{
	int r = add_part(walk, function, 0, entry);

	if (r >= 0)
		r = walk_pending(walk, 0);
	for (struct place gap; r >= 0 && find_gap(walk, &gap);)
		if ((r = visit_later(walk, gap.part, gap.at)) >= 0)
			r = walk_pending(walk, BYTE_SWEPT);
	return r < 0 ? r : check_for_data(walk);
}

static bool has_role(const struct probe_plan *plan, unsigned roles)
{
	for (unsigned i = 0; i < plan->count; i++)
		if (plan->sites[i].roles & roles)
			return true;
	return false;
}

static int find_exits(const struct program *program, const struct function_part *function,
		      unsigned tail_calls_max, struct probe_plan *plan)
{
	CLEANUP(walk_done)
	struct walk walk = {.program = program, .plan = plan, .tail_calls_max = tail_calls_max};

	plan->count = 0;
	plan->remark = (struct error){0};

	int r = walk_function(&walk, function, PROBE_ENTRY);

	if (r >= 0 && !has_role(plan, PROBE_RETURN | PROBE_LAST_SIGHT))
		return error_set(&plan->remark, -EINVAL, "it never returns");
	return r;
}

/* Returns the file offset of the instruction after a call, if it is reached in no other way and can be
 * probed. */
static uint64_t find_return_site(const struct program *program, uint64_t call)
{
	CLEANUP(walk_done) struct walk walk = {.program = program, .plan = &(struct probe_plan){0}};
	struct probe_instruction instruction;
	struct function_part caller;

	/* What jumps into a cold part cannot be seen from there. */
	if (!program_part_at(program, call, &caller) || is_cold_part(&caller) ||
	    program_frame_at(program, caller.start) == STACK_FRAME_SET_UP ||
	    walk_function(&walk, &caller, 0) < 0 || walk.has_unknown_targets)
		return 0;

	const uint8_t *marks = walk.parts[0].marks;
	uint64_t at = call - caller.start;

	if (!(marks[at] & BYTE_FIRST) || decode(program, &caller, at, &instruction, NULL) < 0)
		return 0;
	at += instruction.size;
	if (at == caller.size || (marks[at] & (BYTE_FIRST | BYTE_TARGET)) != BYTE_FIRST ||
	    decode(program, &caller, at, &instruction, NULL) < 0 || !instruction.can_be_probed)
		return 0;
	return caller.offset + at;
}

/* A call that has gone out of sight is seen again when it is back in a caller. */
static void add_return_sites(const struct program *program, const struct function_part *function,
			     struct probe_plan *plan)
{
	uint64_t call = 0;

	for (int i = 0; i < CALLERS_MAX && plan->count < PROBE_SITES_MAX &&
			(call = program_next_call(program, function->start, call));
	     i++) {
		uint64_t offset = find_return_site(program, call);

		if (offset && site_at(plan, offset) == plan->sites + plan->count)
			plan->sites[plan->count++] = (struct probe_site){offset, PROBE_RETURN_SITE};
	}
}

static int plan_timing(const struct program *program, const struct function_part *function,
		       struct probe_plan *plan)
{
	int r = -EINVAL;

	if (!function->size)
		return error_set(&plan->remark, r,
				 "neither its symbol nor an unwind table says where it ends");
	/* A goroutine's stack moves, so its calls are told apart by the register that points to it. */
	if (function->is_go && program->machine != EM_AARCH64 &&
	    (!program->go_has_register_abi || strstr(function->name, ".abi0")))
		return error_set(&plan->remark, r,
				 "it is Go assembly, or Go for i386 or from before 1.17, with no register "
				 "for the goroutine");
	/* What is wrong with a function that it calls last costs only the time in that one. */
	for (int tail_calls = TAIL_CALLS_MAX; r < 0 && tail_calls >= 0; tail_calls--)
		r = find_exits(program, function, tail_calls, plan);
	if (r >= 0 && !function->is_go && has_role(plan, PROBE_LAST_SIGHT))
		add_return_sites(program, function, plan);
	if (r >= 0 && !has_role(plan, PROBE_RETURN | PROBE_RETURN_SITE))
		return error_set(&plan->remark, -EINVAL,
				 "it always ends in a jump to another function: name that one");
	return r;
}

/* Assemblers let a symbol be set anywhere. */
static int check_entry(const struct program *program, const struct function_part *function,
		       struct error *error)
{
	struct probe_instruction instruction;
	struct function_part outer;
	uint64_t at = 0;

	if (!program_part_at(program, function->start, &outer))
		return 0;
	for (; outer.start + at < function->start; at += instruction.size)
		if (decode(program, &outer, at, &instruction, error) < 0)
			return -EILSEQ;
	if (outer.start + at != function->start)
		return error_set(error, -EILSEQ, "it starts in the middle of an instruction, at %s",
				 PLACE(&outer, function->start - outer.start));
	return 0;
}

/* Functions that end in one another, or in a third, have sites in common. */
static int merge_plan(struct probe_plan *plan, const struct probe_plan *other, struct error *error)
{
	const unsigned entries = PROBE_ENTRY | PROBE_TAIL_ENTRY;
	struct probe_plan merged = *plan;

	for (const struct probe_site *new = other->sites; new < other->sites + other->count; new ++) {
		struct probe_site *site = site_at(&merged, new->offset);

		if (site == merged.sites + PROBE_SITES_MAX)
			return error_set(error, -E2BIG, "its versions need more than %d probes",
					 PROBE_SITES_MAX);
		if (site == merged.sites + merged.count)
			merged.sites[merged.count++] = *new;
		site->roles |= new->roles;
		if (__builtin_popcount(site->roles & ~entries) > 1 ||
		    (site->roles & PROBE_RETURN_SITE && site->roles & entries))
			return error_set(error, -EINVAL,
					 "its versions end in ways that cannot be told apart");
	}
	if (!*merged.remark.text)
		merged.remark = other->remark;
	*plan = merged;
	return 0;
}

static int add_function(const struct program *program, const struct function_part *function, bool timed,
			struct probe_plan *plan, struct error *error)
{
	struct probe_plan own = {0};
	int r = check_entry(program, function, &own.remark);

	if (r >= 0 && timed)
		r = plan_timing(program, function, &own);
	else if (r >= 0)
		r = add_site(&(struct walk){.program = program, .plan = &own}, function, 0, PROBE_ENTRY);
	plan->is_go = function->is_go;
	return r < 0 ? error_set(error, r, "%s", own.remark.text) : merge_plan(plan, &own, error);
}

/* Which it chooses depends on the CPU and on the environment, so each whose address it takes is probed. */
static int add_choices(const struct program *program, const struct function_part *resolver, bool timed,
		       struct probe_plan *plan, struct error *error)
{
	struct probe_instruction instruction;
	struct function_part choice;
	bool found = false;

	for (uint64_t at = 0; at < MIN(resolver->size, RESOLVER_SIZE_MAX); at += instruction.size) {
		int r = decode(program, resolver, at, &instruction, error);

		if (r >= 0 && instruction.data && program_part_at(program, instruction.data, &choice) &&
		    choice.start == instruction.data) {
			r = add_function(program, &choice, timed, plan, error);
			found = true;
		}
		if (r < 0)
			return r;
	}
	if (!found)
		return error_set(error, -EINVAL, "it only chooses another function: name that one");
	if (!*plan->remark.text)
		error_format(&plan->remark, 0, false,
			     "%.128s is chosen as a program starts, and only the choices that its resolver "
			     "names are probed",
			     resolver->name);
	return 0;
}

static int add_version(const struct program *program, const struct function_version *version, bool timed,
		       struct probe_plan *plan, struct error *error)
{
	return (version->is_resolver ? add_choices : add_function)(program, &version->code, timed, plan,
								   error);
}

static int make_plan(const struct program *program, const struct probe_query *query, struct probe_plan *plan)
{
	struct function_version versions[FUNCTION_VERSIONS_MAX];
	int count = program_find_function(program, query->function, versions, &plan->remark), r = 0;
	const char *verb = query->timed ? "timed" : "probed";
	struct error why;

	if (count < 0)
		return count;
	plan->machine = program->machine;
	plan->call_pushes = program->call_pushes;
	for (int i = 0; i < count && r >= 0; i++)
		if (!versions[i].is_old)
			r = add_version(program, &versions[i], query->timed, plan, &why);
	/* What is wrong with an old version costs only that one. */
	for (int i = 0; i < count && r >= 0; i++) {
		if (!versions[i].is_old || add_version(program, &versions[i], query->timed, plan, &why) >= 0)
			continue;
		if (plan->count)
			error_format(&plan->remark, 0, false, "an old version of %.128s is not %s: %s",
				     query->function, verb, why.text);
		else
			r = -EINVAL;
	}
	return r < 0 ? error_set(&plan->remark, r, "%.128s cannot be %s: %s", query->function, verb, why.text)
		     : 0;
}

void probe_plan_make(void *file, size_t size, const struct probe_query *query, struct probe_plan *plan)
{
	CLEANUP(program_done) struct program program = {0};

	*plan = (struct probe_plan){0};
	if (program_open(&program, file, size, &plan->remark) < 0 || make_plan(&program, query, plan) < 0)
		plan->count = 0;
}
