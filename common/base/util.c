#include "common/base/util.h"

int array_grow(void *array_pointer, size_t *capacity, size_t needed, size_t element_size)
{
	size_t count = MAX(needed, MAX(*capacity + *capacity / 2, 8));
	void **array = array_pointer;
	void *grown = reallocarray(*array, count, element_size);

	if (!grown)
		return -ENOMEM;
	*array = grown;
	*capacity = count;
	return 0;
}

int buffer_append(struct buffer *buffer, const void *data, size_t size)
{
	if (size > SIZE_MAX - buffer->size ||
	    ARRAY_RESERVE(buffer->data, buffer->capacity, buffer->size + size) < 0)
		return -ENOMEM;
	if (data)
		memcpy(buffer->data + buffer->size, data, size);
	else
		memset(buffer->data + buffer->size, 0, size);
	buffer->size += size;
	return 0;
}

void buffer_done(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){0};
}

void sort_if_needed(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
	char *bytes = items;
	size_t sorted = 1;

	while (sorted < count && compare(bytes + (sorted - 1) * size, bytes + sorted * size) <= 0)
		sorted++;
	if (sorted >= count)
		return;

	const char *least = bytes + sorted * size;

	for (size_t i = sorted + 1; i < count; i++)
		if (compare(bytes + i * size, least) < 0)
			least = bytes + i * size;
	while (sorted && compare(bytes + (sorted - 1) * size, least) > 0)
		sorted--;
	qsort(bytes + sorted * size, count - sorted, size, compare);
}
