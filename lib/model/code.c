#include "lib/model/code.h"

#include <assert.h>
#include <elf.h>
#include <pthread.h>

#include "common/base/hashmap.h"
#include "common/base/text.h"

struct image {
	uint8_t digest[DIGEST_SIZE];
	struct object *object;
	int result; /* of opening it */
};

struct object_table {
	pthread_mutex_t lock;
	struct hashmap images;
};

int object_table_new(struct object_table **table)
{
	struct object_table *made = calloc(1, sizeof(*made));

	if (!made)
		return -ENOMEM;
	pthread_mutex_init(&made->lock, NULL);
	*table = made;
	return 0;
}

void object_table_free(struct object_table *table)
{
	struct hashmap_entry *entry;
	size_t position = 0;

	if (!table)
		return;
	while ((entry = hashmap_next(&table->images, &position)))
		object_free(((struct image *)entry->value)->object);
	hashmap_done_free(&table->images);
	pthread_mutex_destroy(&table->lock);
	free(table);
}

static bool names_image(const struct journal_code *code)
{
	static const uint8_t none[DIGEST_SIZE];

	return code && memcmp(code->digest, none, DIGEST_SIZE) != 0;
}

static struct image *get_image(struct recording *recording, const struct mapping *mapping)
{
	assert(names_image(mapping->code));

	struct hashmap *images = &recording->objects->images;
	struct recording_input *input = recording->input;
	const uint8_t *digest = mapping->code->digest;
	struct image *image;
	uint64_t key;

	memcpy(&key, digest, sizeof(key));
	if (HASHMAP_FIND(images, key, image, memcmp(image->digest, digest, DIGEST_SIZE) == 0))
		return image;

	image = calloc(1, sizeof(*image));
	if (!image)
		return NULL;
	memcpy(image->digest, digest, DIGEST_SIZE);
	if (hashmap_put(images, key, image) < 0) {
		free(image);
		return NULL;
	}
	image->result = input ? input->open_object(input, mapping, &image->object) : -ENOENT;
	return image;
}

static enum gap_cause find_object(struct recording *recording, const struct mapping *mapping,
				  struct object **object)
{
	enum gap_cause absent = mapping->map->kind == MAP_KIND_TRAMPOLINE ? GAP_NONE : GAP_NO_CODE;
	char hex[2 * DIGEST_SIZE + 1];
	enum gap_cause cause;

	if (!names_image(mapping->code))
		return absent;

	pthread_mutex_lock(&recording->objects->lock);

	const struct image *image = get_image(recording, mapping);
	int r = image ? image->result : -ENOMEM;

	if (r >= 0) {
		*object = image->object;
		cause = GAP_NONE;
	} else if (r == -ENOMEM) {
		recording->shortage.ran_short = true;
		cause = GAP_NO_CODE;
	} else if (r == -ENOENT && mapping->code->status != CODE_COPIED) {
		cause = absent;
	} else {
		recording_note_damage(recording, CODE_MEMBER_PREFIX "%s (%s) is %s",
				      text_hex(hex, mapping->code->digest, DIGEST_SIZE), mapping->map->name,
				      r == -ENOENT ? "missing" : "unreadable");
		cause = GAP_DAMAGED;
	}
	pthread_mutex_unlock(&recording->objects->lock);
	return cause;
}

struct object *code_object(struct recording *recording, const struct mapping *mapping)
{
	struct object *object = NULL;

	find_object(recording, mapping, &object);
	return object;
}

struct program_search {
	struct recording *recording;
	uint16_t machine;
};

static bool may_tell_machine(void *context UNUSED, const struct mapping *mapping)
{
	return mapping->map->kind == MAP_KIND_FILE && names_image(mapping->code);
}

static int take_machine(void *context, const struct mapping *mapping)
{
	struct program_search *search = context;
	const struct object *object = code_object(search->recording, mapping);

	search->machine = object ? object_info(object)->machine : EM_NONE;
	return search->machine != EM_NONE;
}

/* The recorder has one image for every 32-bit vDSO, which is not that of x32. Trimming has made this check.
 */
static bool is_foreign_vdso(struct recording *recording, int32_t pid, uint64_t time,
			    const struct code_region *code)
{
	struct program_search search = {recording, EM_NONE};

	if (code->region.mapping->map->kind != MAP_KIND_VDSO || object_info(code->object)->machine != EM_386)
		return false;
	history_mappings_if(recording->history, pid, history_life(recording->history, pid, time),
			    may_tell_machine, take_machine, &search);
	return search.machine != EM_386 && (search.machine != EM_NONE || !recording->manifest.trimmed.code);
}

/* Takes away an image that may not be what ran. */
static void doubt_object(struct recording *recording, int32_t pid, uint64_t time, struct code_region *code)
{
	uint64_t sure_from = code_sure_from(code->region.mapping->code);
	struct time_span *span = &code->region.span;

	if (time < sure_from)
		span->until = MIN(span->until, sure_from);
	else
		span->from = MAX(span->from, sure_from);
	if (time < sure_from || is_foreign_vdso(recording, pid, time, code)) {
		code->object = NULL;
		code->cause = GAP_NO_CODE;
	}
}

static enum gap_cause cause_of_doubt(enum doubt doubt)
{
	return doubt == DOUBT_BEFORE_HORIZON ? GAP_BEFORE_JOURNAL : GAP_LOST_RECORDS;
}

void code_find(struct recording *recording, int32_t pid, uint64_t address, uint64_t time,
	       struct code_region *code)
{
	uint64_t boundary = recording->manifest.kernel_start;
	bool kernel = is_kernel_address(recording, address);
	struct region *region = &code->region;

	*code = (struct code_region){0};
	if (!kernel && pid < 0) {
		*region = (struct region){.end = boundary, .span.until = TIME_NEVER};
		code->cause = GAP_UNKNOWN_TASK;
		return;
	}

	history_find(recording->history, kernel ? KERNEL_PID : pid, address, time, region);
	if (kernel)
		region->start = MAX(region->start, boundary);
	else
		region->end = MIN(region->end, boundary);

	if (region->mapping) {
		code->bias = region->mapping->map->start - region->mapping->map->offset;
		code->cause = find_object(recording, region->mapping, &code->object);
		if (code->object)
			doubt_object(recording, pid, time, code);
	} else {
		code->cause = !kernel && recording->manifest.trimmed.tasks ? GAP_TRIMMED : GAP_UNMAPPED;
	}
	if (!region->mapping && recording->journal_damaged)
		code->cause = GAP_DAMAGED;
	else if (region->doubt != DOUBT_NONE && code->cause != GAP_DAMAGED)
		code->cause = cause_of_doubt(region->doubt);
}

void code_find_for_flow(struct recording *recording, int32_t pid, uint64_t address, uint64_t time,
			struct code_region *code)
{
	code_find(recording, pid, address, time, code);

	const struct region asked = code->region;
	struct code_region earlier = *code;

	while (recording->dated_late && !earlier.region.mapping && earlier.region.span.from) {
		code_find(recording, pid, address, earlier.region.span.from - 1, &earlier);
		code->region.start = MAX(code->region.start, earlier.region.start);
		code->region.end = MIN(code->region.end, earlier.region.end);
	}
	earlier.region.start = code->region.start;
	earlier.region.end = code->region.end;
	earlier.region.span = asked.span;
	if (earlier.region.mapping)
		*code = earlier;
}

int code_read(const struct recording *recording, const struct code_region *code, uint64_t address,
	      uint64_t time, uint8_t *bytes, size_t size, struct time_span *span)
{
	const struct region *region = &code->region;
	struct time_span same = {0, TIME_NEVER};
	int count = 0;

	if (span)
		*span = same;
	if (code->cause != GAP_NONE || address < region->start || address >= region->end)
		return 0;
	size = MIN(MIN(size, (size_t)CODE_READ_MAX), region->end - address);

	if (code->object)
		count = object_read(code->object, address - code->bias, bytes, size);
	if (count < 0 || !is_kernel_address(recording, address))
		return count;

	bool known[CODE_READ_MAX] = {0};

	memset(known, true, count);
	if (!history_patch(recording->history, region->mapping, time, address, bytes, known, size, &same))
		return count;
	if (span)
		*span = same;
	for (count = 0; (size_t)count < size && known[count];)
		count++;
	return count;
}
