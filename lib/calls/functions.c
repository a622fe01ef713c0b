#include "lib/calls/functions.h"

#include <inttypes.h>
#include <xxhash.h>

#include "lib/symbols/function-bounds.h"

enum { EVENT_MAX = 64, PADDING_MAX = 64 };

struct known_function {
	struct function function;
	const void *owner; /* its symbol, or else its object's label */
	uint64_t start;    /* in that object, for one without a symbol */
	char event[EVENT_MAX];
	char label[];
};

static void classify(const struct functions *functions, struct known_function *known)
{
	struct function *function = &known->function;

	function->traits = (uint8_t)traits_of_name(known->label, function->in_kernel, UINT8_MAX);
	/* Only on x86 is it jumped to; arm64 calls it like any other. */
	if (functions->recording->manifest.trace_format != TRACE_CORESIGHT ||
	    !streq(known->label, TASK_SWITCH_FUNCTION))
		function->role = role_of_name(known->label, function->in_kernel);
	if (function->role && function->in_kernel)
		event_of_name(known->label, known->event, EVENT_MAX);
}

static const char *path_of(const struct mapping *mapping)
{
	return mapping ? mapping->map->name : "";
}

/* A start of UINT64_MAX stands for none. Identical files share their symbols, but not their functions. */
static const struct function *intern(struct functions *functions, const struct place *place,
				     const char *label, uint64_t start, bool in_kernel)
{
	const void *owner = place->symbol ? place->symbol : label;
	const char *path = path_of(place->mapping);
	uint64_t key = XXH3_64bits_withSeed(path, strlen(path), (uintptr_t)owner + start * 0x10001);
	struct known_function *known;

	if (HASHMAP_FIND(&functions->by_key, key, known,
			 known->owner == owner && known->start == start &&
				 streq(path_of(known->function.mapping), path)))
		return &known->function;

	size_t room = strlen(label) + 20;

	known = calloc(1, sizeof(*known) + room);
	if (!known || ARRAY_RESERVE(functions->all, functions->capacity, functions->count + 1) < 0 ||
	    hashmap_put(&functions->by_key, key, known) < 0) {
		free(known);
		functions->out_of_memory = true;
		return functions->untraced_kernel;
	}
	*known = (struct known_function){
		.function = {.index = functions->count,
			     .symbol = place->symbol,
			     .mapping = place->mapping,
			     .in_kernel = in_kernel},
		.owner = owner,
		.start = start,
	};
	known->function.label = known->label;
	known->function.length =
		(size_t)(start == UINT64_MAX ? snprintf(known->label, room, "%s", label)
					     : snprintf(known->label, room, "%s+0x%" PRIx64, label, start));
	if (place->symbol)
		classify(functions, known);
	else if (start == UINT64_MAX)
		known->function.role = ROLE_ANONYMOUS;
	functions->all[functions->count++] = known;
	return &known->function;
}

struct known_file {
	const struct object *object;
	const char *path, *label;
};

/* Each mapping has a label of its own, and one file's functions must be the same in all of them. */
static const char *shared_label(struct functions *functions, const struct code_region *code,
				const struct place *place)
{
	const char *path = path_of(place->mapping);
	uint64_t key = XXH3_64bits_withSeed(path, strlen(path), (uintptr_t)code->object);
	struct known_file *file;

	if (!code->object)
		return place->label->text;
	if (HASHMAP_FIND(&functions->files, key, file,
			 file->object == code->object && streq(file->path, path)))
		return file->label;
	file = malloc(sizeof(*file));
	if (file && hashmap_put(&functions->files, key, file) == 0) {
		*file = (struct known_file){code->object, path, place->label->text};
	} else {
		free(file);
		functions->out_of_memory = true;
	}
	return place->label->text;
}

/* The address of the function that a ".cold" part belongs to, or 0. */
static uint64_t warm_part(const struct code_region *code, const char *symbol, const char *suffix)
{
	CLEANUP(freep) char *name = strndup(symbol, (size_t)(suffix - symbol));
	const struct object_symbol *warm =
		name && code->object ? object_symbol_named(code->object, name) : NULL;

	return warm ? warm->offset + code->bias : 0;
}

static struct spot find_spot(struct functions *functions, int32_t pid, uint64_t address, uint64_t time,
			     const struct code_region *code, bool called)
{
	struct place place = *symbolize(functions->symbolizer, pid, address, time);
	bool in_kernel = is_kernel_address(functions->recording, address);

	/* With retbleed=stuff, calls go to the padding before a function, and run on into it. */
	while (in_kernel && place.symbol && startswith(place.symbol, PADDING_PREFIX) &&
	       place.offset < PADDING_MAX)
		place = *symbolize(functions->symbolizer, pid, ++address, time);
	if (place.symbol) {
		const char *cold = strstr(place.symbol, ".cold");
		const struct function *part =
			intern(functions, &place, place.label->text, UINT64_MAX, in_kernel);

		if (!cold)
			return (struct spot){part, place.offset == 0};

		const struct function *whole = hashmap_get(&functions->wholes, part->index);
		uint64_t warm = whole ? 0 : warm_part(code, place.symbol, cold);

		if (warm)
			place = *symbolize(functions->symbolizer, pid, warm, time);
		if (!whole)
			whole = place.symbol
					? intern(functions, &place, place.label->text, UINT64_MAX, in_kernel)
					: part;
		if (hashmap_put(&functions->wholes, part->index, (void *)whole) < 0)
			functions->out_of_memory = true;
		return (struct spot){whole, false};
	}

	uint64_t offset = address - code->bias, start = UINT64_MAX;

	if (called && place.mapping)
		start = place.offset;
	else if (code->object && function_start(code->object, offset, &start))
		start = place.offset - (offset - start);
	return (struct spot){
		intern(functions, &place, shared_label(functions, code, &place), start, in_kernel),
		start == place.offset};
}

void spot_cache_fill(struct functions *functions, struct cached_spot *slot, int32_t pid, uint64_t address,
		     uint64_t time)
{
	struct code_region code = *symbolizer_code(functions->symbolizer, pid, address, time);

	*slot = (struct cached_spot){address, pid, code.region.span,
				     find_spot(functions, pid, address, time, &code, false)};
}

const struct function *function_called(struct functions *functions, int32_t pid, uint64_t address,
				       uint64_t time)
{
	struct spot spot = spot_at(functions, pid, address, time);

	if (spot.at_start || spot.function->symbol)
		return spot.function;

	struct code_region code = *symbolizer_code(functions->symbolizer, pid, address, time);

	return find_spot(functions, pid, address, time, &code, true).function;
}

const struct function *function_inlined(struct functions *functions, const struct function *host,
					const struct source_scope *scope)
{
	const struct label *label = symbolize_inlined(functions->symbolizer, scope);
	struct function *function =
		(struct function *)intern(functions, &(struct place){.mapping = host->mapping}, label->text,
					  UINT64_MAX, host->in_kernel);

	if (!functions->out_of_memory) {
		function->symbol = scope->symbol;
		function->role = ROLE_PLAIN;
		function->is_inlined = true;
	}
	return function;
}

const struct function *function_by_index(const struct functions *functions, size_t index)
{
	return &functions->all[index]->function;
}

const char *function_event(const struct function *function)
{
	const char *event = ((const struct known_function *)function)->event;

	return *event ? event : NULL;
}

enum call_kind function_kind(const struct function *function)
{
	switch (function->role) {
	case ROLE_SYSCALL_ENTRY:
		return CALL_SYSCALL;
	case ROLE_INTERRUPT_ENTRY:
		return CALL_INTERRUPT;
	case ROLE_FAULT_ENTRY:
		return CALL_FAULT;
	default:
		return CALL_FUNCTION;
	}
}

int functions_init(struct functions *functions, struct recording *recording, struct symbolizer *symbolizer)
{
	/* A label's address is what tells it from another. */
	static const char gap_labels[2][sizeof("[gap]")] = {"[gap]", "[gap]"};

	*functions = (struct functions){.recording = recording, .symbolizer = symbolizer};
	functions->cache = calloc(1U << SPOT_CACHE_BITS, sizeof(*functions->cache));
	functions->untraced_kernel = intern(functions, &(struct place){0}, "[kernel]", UINT64_MAX, true);
	functions->guest = intern(functions, &(struct place){0}, "[guest]", UINT64_MAX, true);
	functions->skipped = intern(functions, &(struct place){0}, "[skipped]", UINT64_MAX, false);
	for (size_t i = 0; i < ARRAY_SIZE(gap_labels); i++)
		functions->gaps[i] = intern(functions, &(struct place){0}, gap_labels[i], UINT64_MAX, i);
	return functions->cache && !functions->out_of_memory ? 0 : -ENOMEM;
}

void functions_done(struct functions *functions)
{
	for (size_t i = 0; i < functions->count; i++)
		free(functions->all[i]);
	free(functions->all);
	free(functions->cache);
	hashmap_done(&functions->by_key);
	hashmap_done_free(&functions->files);
	hashmap_done(&functions->wholes);
}
