#include "common/blob.h"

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

void blob_free(struct blob *blob)
{
	if (blob)
		blob->ops->free(blob);
}
