#include "daemon/code/kernel/copy.h"

#include <elf.h>

#if defined(__x86_64__)
#define MACHINE EM_X86_64
#elif defined(__aarch64__)
#define MACHINE EM_AARCH64
#else
#define MACHINE EM_NONE
#endif

const struct object_info kernel_object_info = {.machine = MACHINE, .word_size = sizeof(long)};

int kernel_copier_find_thunks(const struct kernel_copier *copier, const struct kernel_part *text,
			      struct its_pages *pages)
{
	if (copier->text != CODE_COPIED || !copier->layout.has_its_thunks)
		return 0;

	const struct kernel_memory memory = kcore_memory(copier->kcore);

	return its_thunks_find(&memory, text, pages);
}

void kernel_copy_read(const struct kernel_copier *copier, struct kernel_copy *copy)
{
	size_t size = copy->part.size;

	copy->status = copier->text;
	if (copy->status != CODE_COPIED)
		return;

	CLEANUP(freep) uint8_t *bytes = size ? malloc(size) : NULL;

	/* A hole reads as zeros. */
	if (!bytes || kcore_read(copier->kcore, copy->part.start, bytes, size) < 0 ||
	    (!bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0))
		copy->status = CODE_UNREADABLE;
	else
		copy->bytes = TAKE_PTR(bytes);
}

void kernel_copy_discard(struct kernel_copy *copy)
{
	kernel_copy_done(copy);
	if (copy->status == CODE_COPIED || copy->status == CODE_UNREADABLE)
		copy->status = CODE_GONE;
}

void kernel_copy_done(struct kernel_copy *copy)
{
	free(TAKE_PTR(copy->bytes));
}

int kernel_copy_image(const struct kernel_copy *copy, struct buffer *image)
{
	CLEANUP(object_builder_freep) struct object_builder *builder = NULL;
	const struct kernel_part *part = &copy->part;
	const struct object_info info = kernel_part_info(part, &kernel_object_info);
	int r = object_builder_new(&info, &builder);

	if (r >= 0 && copy->bytes)
		r = object_add_extent(builder, EXTENT_CODE, part->start, part->start, copy->bytes,
				      part->size);
	if (r >= 0)
		r = kernel_part_add_names(builder, part, copy->bytes);
	return r < 0 ? r : object_builder_finish(builder, image);
}

void kernel_copy_store(const struct kernel_copier *copier, const struct kernel_copy *copy)
{
	CLEANUP(buffer_done) struct buffer image = {0};
	struct code_result result = {.status = copy->status};

	if (!copy->bytes && copy->part.kind == MAP_KIND_MODULE && !copy->part.symbol_count) {
		live_journal_set_code(copier->journal, copy->code_id, &result);
		return;
	}

	int r = kernel_copy_image(copy, &image);

	if (r >= 0)
		r = cache_add_image(copier->cache, &image, &result.digest);
	if (r < 0)
		result = (struct code_result){.status = cache_failure(r)};
	live_journal_set_code(copier->journal, copy->code_id, &result);
}

void kernel_copy_announce(const struct kernel_copier *copier, const struct kernel_copy *copy,
			  enum journal_type type, uint64_t time)
{
	CLEANUP(buffer_done) struct buffer record = {0};

	if (kernel_part_journal(&copy->part, type, time, copy->code_id, &record) >= 0)
		live_journal_append(copier->journal, record.data, record.size);
}
