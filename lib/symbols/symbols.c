#include "lib/symbols/symbols.h"

#include <assert.h>
#include <xxhash.h>

#include "common/base/hashmap.h"
#include "common/base/text.h"
#include "lib/symbols/demangle.h"

enum { CACHE_BITS = 15, RECENT_REGIONS = 8, SIGNATURE_MAX = 4096 };

struct cached_place {
	uint64_t address;
	int32_t pid;
	struct time_span span; /* empty in an unused slot */
	struct place place;
};

struct cached_source {
	const struct object *object;
	uint64_t offset;
	struct source_place place;
};

struct cached_region {
	int32_t pid;
	struct code_region code;
};

struct symbolizer {
	struct recording *recording;
	struct debug_info *debug;      /* may be NULL */
	struct hashmap labels;         /* by the address of the name that they stand for */
	struct hashmap inlined_labels; /* by a hash of the symbol */
	struct label *unknown, *cut, *skipped;
	struct cached_region regions[RECENT_REGIONS];
	size_t next_region;
	struct cached_place places[1 << CACHE_BITS];
	struct cached_source sources[1 << CACHE_BITS];
};

static struct label *signed_label_new(const char *text, const char *signature)
{
	char escaped[LABEL_MAX];
	size_t length = text_escape(escaped, sizeof(escaped), text);
	size_t signature_size = signature ? strlen(signature) + 1 : 0;
	struct label *label = malloc(sizeof(*label) + length + 1 + signature_size);

	if (!label)
		return NULL;
	label->length = length;
	memcpy(label->text, escaped, length + 1);
	label->signature = signature ? memcpy(label->text + length + 1, signature, signature_size) : NULL;
	return label;
}

static struct label *label_new(const char *text)
{
	return signed_label_new(text, NULL);
}

static struct label *symbol_label_new(struct recording *recording, const char *symbol)
{
	_Atomic unsigned *timeouts = &recording->demangle_timeouts;
	char name[LABEL_MAX], signature[SIGNATURE_MAX];

	/* The signature first, because only that checks all of the symbol. */
	if (demangle(symbol, DEMANGLE_SIGNATURE, signature, sizeof(signature), timeouts) &&
	    demangle(symbol, DEMANGLE_NAME, name, sizeof(name), timeouts))
		return signed_label_new(name, signature);
	return label_new(symbol);
}

int symbolizer_new(struct recording *recording, struct symbolizer **symbolizer)
{
	CLEANUP(symbolizer_freep) struct symbolizer *made = calloc(1, sizeof(*made));

	if (!made)
		return -ENOMEM;
	made->recording = recording;
	made->unknown = label_new("[unknown]");
	made->cut = label_new("[cut]");
	made->skipped = label_new("[skipped]");
	if (!made->unknown || !made->cut || !made->skipped)
		return -ENOMEM;
	*symbolizer = TAKE_PTR(made);
	return 0;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
	if (!symbolizer)
		return;
	hashmap_done_free(&symbolizer->labels);
	hashmap_done_free(&symbolizer->inlined_labels);
	free(symbolizer->unknown);
	free(symbolizer->cut);
	free(symbolizer->skipped);
	free(symbolizer);
}

void symbolizer_use_debug_info(struct symbolizer *symbolizer, struct debug_info *debug)
{
	assert(!symbolizer->labels.count);
	symbolizer->debug = debug;
}

static struct label *object_label_new(struct recording *recording UNUSED, const char *path)
{
	const char *slash = strrchr(path, '/');
	const char *name = slash ? slash + 1 : path;
	char text[LABEL_MAX];

	if (name[0] == '[')
		return label_new(name);
	snprintf(text, sizeof(text), "[%s]", name[0] ? name : "anon");
	return label_new(text);
}

static const struct label *get_label(struct symbolizer *symbolizer, const char *name,
				     struct label *(*make)(struct recording *recording, const char *name))
{
	struct label *label = hashmap_get(&symbolizer->labels, (uintptr_t)name);

	if (label)
		return label;
	label = make(symbolizer->recording, name);
	if (label && hashmap_put(&symbolizer->labels, (uintptr_t)name, label) >= 0)
		return label;
	symbolizer->recording->shortage.ran_short = true;
	free(label);
	return symbolizer->unknown;
}

const struct code_region *symbolizer_code(struct symbolizer *symbolizer, int32_t pid, uint64_t address,
					  uint64_t time)
{
	struct cached_region *region;

	for (size_t i = 0; i < RECENT_REGIONS; i++) {
		region = &symbolizer->regions[i];
		if (region->pid == pid && code_region_holds(&region->code, address, time))
			return &region->code;
	}
	region = &symbolizer->regions[symbolizer->next_region++ % RECENT_REGIONS];
	region->pid = pid;
	code_find_for_flow(symbolizer->recording, pid, address, time, &region->code);
	return &region->code;
}

static struct place find_place(struct symbolizer *symbolizer, const struct code_region *code,
			       uint64_t address)
{
	const struct mapping *mapping = code->region.mapping;
	uint64_t offset = address - code->bias;

	if (!mapping)
		return (struct place){.label = symbolizer->unknown};

	struct shortage *shortage = &symbolizer->recording->shortage;
	struct object *names = code->object;
	const struct object_symbol *symbol = names ? object_symbol_at(names, offset) : NULL;

	if (!symbol && symbolizer->debug && (names = debug_info_symbols(symbolizer->debug, code, shortage)))
		symbol = object_symbol_at(names, offset);

	const char *name = symbol ? object_symbol_name(names, symbol) : NULL;

	if (name && name[0])
		return (struct place){mapping, name, get_label(symbolizer, name, symbol_label_new),
				      offset - symbol->offset};
	/* Only a file's offsets mean anything to a reader. */
	if (mapping->map->kind != MAP_KIND_FILE)
		offset = address - mapping->map->start;
	return (struct place){mapping, NULL, get_label(symbolizer, mapping->map->name, object_label_new),
			      offset};
}

static inline struct cached_place *get_place(struct symbolizer *symbolizer, int32_t pid, uint64_t address,
					     uint64_t time)
{
	if (is_kernel_address(symbolizer->recording, address))
		pid = KERNEL_PID;

	uint64_t hash = (address + ((uint64_t)pid << 40)) * 0x9e3779b97f4a7c15;
	struct cached_place *slot = &symbolizer->places[hash >> (64 - CACHE_BITS)];

	if (likely(slot->address == address && slot->pid == pid && time >= slot->span.from &&
		   time < slot->span.until))
		return slot;

	const struct code_region *code = symbolizer_code(symbolizer, pid, address, time);

	*slot = (struct cached_place){.address = address,
				      .pid = pid,
				      .span = code->region.span,
				      .place = find_place(symbolizer, code, address)};
	return slot;
}

const struct place *symbolize(struct symbolizer *symbolizer, int32_t pid, uint64_t address, uint64_t time)
{
	return &get_place(symbolizer, pid, address, time)->place;
}

struct source_place symbolize_source(struct symbolizer *symbolizer, int32_t pid, uint64_t address,
				     uint64_t time)
{
	const struct code_region *code = symbolizer_code(
		symbolizer, is_kernel_address(symbolizer->recording, address) ? KERNEL_PID : pid, address,
		time);

	if (!symbolizer->debug || !code->object)
		return (struct source_place){0};

	uint64_t offset = address - code->bias,
		 hash = (offset + (uintptr_t)code->object) * 0x9e3779b97f4a7c15;
	struct cached_source *slot = &symbolizer->sources[hash >> (64 - CACHE_BITS)];

	if (slot->object != code->object || slot->offset != offset)
		*slot = (struct cached_source){code->object, offset,
					       debug_info_source(symbolizer->debug, code, address,
								 &symbolizer->recording->shortage)};
	return slot->place;
}

static struct label *inlined_label_new(struct recording *recording, const struct source_scope *scope)
{
	CLEANUP(freep) struct label *plain = symbol_label_new(recording, scope->symbol ?: "[unknown]");
	size_t signature_size = plain && plain->signature ? strlen(plain->signature) + 1 : 0;
	size_t length = plain ? MIN(plain->length, LABEL_MAX - sizeof(INLINED_MARK)) : 0;
	struct label *label =
		plain ? malloc(sizeof(*label) + length + sizeof(INLINED_MARK) + signature_size) : NULL;

	if (!label)
		return NULL;
	/* Not in the middle of a character. */
	while (length && (plain->text[length] & 0xc0) == 0x80)
		length--;
	label->length = (size_t)sprintf(label->text, "%.*s" INLINED_MARK, (int)length, plain->text);
	label->signature = signature_size
				   ? memcpy(label->text + label->length + 1, plain->signature, signature_size)
				   : NULL;
	return label;
}

const struct label *symbolize_inlined(struct symbolizer *symbolizer, const struct source_scope *scope)
{
	uint64_t key = scope->symbol ? XXH3_64bits(scope->symbol, strlen(scope->symbol)) : 0;
	struct label *label = hashmap_get(&symbolizer->inlined_labels, key);

	if (label)
		return label;
	label = inlined_label_new(symbolizer->recording, scope);
	if (label && hashmap_put(&symbolizer->inlined_labels, key, label) >= 0)
		return label;
	symbolizer->recording->shortage.ran_short = true;
	free(label);
	return symbolizer->unknown;
}

static struct frame name_frame(struct symbolizer *symbolizer, const struct perf_sample *sample,
			       uint64_t address, bool is_return, bool in_guest)
{
	struct frame frame = {address, {.label = symbolizer->unknown}, .is_return = is_return};

	if (in_guest)
		return frame;
	/* A call can be a function's last instruction, and then it returns to another's first. */
	frame.place = *symbolize(symbolizer, sample->origin.pid, address - is_return, sample->origin.time);
	if (frame.place.mapping)
		frame.place.offset += is_return;
	return frame;
}

size_t symbolize_sample(struct symbolizer *symbolizer, const struct perf_sample *sample,
			struct frame frames[static FRAMES_MAX])
{
	unsigned mode = sample->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	bool is_return = false, in_guest = false;
	size_t count = 0;

	/* The chain of a sample in a guest is the host's, so the sample's own address is all there is. */
	if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER) {
		frames[0] = name_frame(symbolizer, sample, sample->ip, false, true);
		return 1;
	}

	for (size_t i = 0; i < sample->chain_count; i++) {
		uint64_t entry = sample->chain[i];

		if (count && (entry == CHAIN_CUT || count == FRAMES_MAX - 1)) {
			count -= frames[count - 1].is_mark;
			frames[count++] = (struct frame){.place.label = symbolizer->cut, .is_mark = true};
			break;
		}
		if (entry == CHAIN_CUT || entry == CHAIN_SKIPPED) {
			if (count && !frames[count - 1].is_mark)
				frames[count++] =
					(struct frame){.place.label = symbolizer->skipped, .is_mark = true};
		} else if (entry >= (uint64_t)PERF_CONTEXT_MAX) {
			in_guest = entry != (uint64_t)PERF_CONTEXT_KERNEL &&
				   entry != (uint64_t)PERF_CONTEXT_USER;
			is_return = false;
		} else if (entry) {
			frames[count++] = name_frame(symbolizer, sample, entry, is_return, in_guest);
			is_return = true;
		}
	}
	if (!count)
		frames[count++] = name_frame(symbolizer, sample, sample->ip, false, false);
	return count;
}

struct source_place symbolize_frame(struct symbolizer *symbolizer, const struct perf_sample *sample,
				    const struct frame *frame)
{
	if (!frame->place.mapping)
		return (struct source_place){0};
	return symbolize_source(symbolizer, sample->origin.pid, frame->address - frame->is_return,
				sample->origin.time);
}

size_t symbolize_add_inlined(struct symbolizer *symbolizer, const struct perf_sample *sample,
			     struct frame frames[static FRAMES_MAX], size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct source_place place = symbolize_frame(symbolizer, sample, &frames[i]);
		size_t added = place.scope ? place.scope->depth : 0;

		/* No real frame gives way to them. */
		if (!added || count + added > FRAMES_MAX)
			continue;
		memmove(&frames[i + added], &frames[i], (count - i) * sizeof(*frames));
		count += added;
		for (const struct source_scope *scope = place.scope; scope->caller;
		     scope = scope->caller, i++) {
			frames[i] = frames[i + scope->depth];
			frames[i].place = (struct place){frames[i].place.mapping, scope->symbol,
							 symbolize_inlined(symbolizer, scope), 0};
			frames[i].is_inlined = true;
		}
	}
	return count;
}
