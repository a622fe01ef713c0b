#include "common/base/blob.h"

#include <assert.h>
#include <sys/mman.h>

/* What an empty blob points at, so that data is never NULL. */
static const uint64_t nothing;

int blob_load(struct blob *blob, uint64_t offset, uint64_t size)
{
	if (!range_fits(offset, size, blob->size))
		return -ERANGE;
	return size && blob->ops->load ? blob->ops->load(blob, offset, size) : 0;
}

void blob_unload(struct blob *blob, uint64_t offset, uint64_t size)
{
	assert(range_fits(offset, size, blob->size));
	if (size && blob->ops->unload)
		blob->ops->unload(blob, offset, size);
}

static void free_borrower(struct blob *blob)
{
	free(blob);
}

static void free_owner(struct blob *blob)
{
	free((void *)blob->data);
	free(blob);
}

static const struct blob_ops borrower_ops = {.free = free_borrower}, owner_ops = {.free = free_owner};

int blob_from_memory(const void *data, uint64_t size, struct blob **blob)
{
	struct blob *made = malloc(sizeof(*made));

	if (!made)
		return -ENOMEM;
	*made = (struct blob){.data = data ? data : &nothing, .size = size, .ops = &borrower_ops};
	*blob = made;
	return 0;
}

int blob_from_buffer(struct buffer *buffer, struct blob **blob)
{
	int r = blob_from_memory(buffer->data, buffer->size, blob);

	if (r < 0)
		return r;
	if (buffer->data)
		(*blob)->ops = &owner_ops;
	*buffer = (struct buffer){0};
	return 0;
}

static void free_mapper(struct blob *blob)
{
	size_t before = (uintptr_t)blob->data % (size_t)getpagesize();

	munmap((void *)(blob->data - before), before + blob->size);
	free(blob);
}

int blob_from_file(size_t room, int fd, uint64_t position, uint64_t size, struct blob **blob)
{
	static const struct blob_ops mapper_ops = {.free = free_mapper};

	assert(!room || (room | position) % (size_t)getpagesize() == 0);

	size_t before = position % (size_t)getpagesize(), total = room + before + size;
	uint8_t *memory =
		mmap(NULL, total, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	int r = 0;

	if (memory == MAP_FAILED)
		return negative_errno();
	if (size && mmap(memory + room, before + size, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd,
			 (off_t)(position - before)) == MAP_FAILED)
		r = negative_errno();
	if (r < 0 || (r = blob_from_memory(memory + before, room + size, blob)) < 0)
		munmap(memory, total);
	else
		(*blob)->ops = &mapper_ops;
	return r;
}

void blob_free(struct blob *blob)
{
	if (blob)
		blob->ops->free(blob);
}
