#include "common/util.h"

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
