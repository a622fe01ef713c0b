#include "lib/input/vmcore/ring-window.h"

/* `pages` is the kernel's array for a ring of ring_size bytes, or 0. The head's page is filled in two goes.
 */
static void fill(struct vmcore *core, uint64_t pages, uint64_t ring_size, uint64_t start,
		 struct ring_image *image)
{
	size_t page_size = image->page_size;

	memset(image->present, true, image->size / page_size);
	for (uint64_t at = start, left = image->size, step; left; at += step, left -= step) {
		uint64_t slot = pages + at % ring_size / page_size * sizeof(uint64_t);
		uint64_t page = pages ? VMCORE_POINTER(core, slot) : 0;

		step = MIN(left, page_size - at % page_size);
		if (page % page_size ||
		    vmcore_read(core, page + at % page_size, image->bytes + at % image->size, step) < 0)
			image->present[at % image->size / page_size] = false;
	}
	for (size_t i = 0; i < image->size / page_size; i++)
		if (!image->present[i]) {
			memset(image->bytes + i * page_size, 0, page_size);
			image->missing++;
		}
}

int ring_window_read(struct vmcore *core, const struct found_ring *ring, bool aux, uint64_t limit,
		     struct ring_image *image)
{
	uint64_t ring_size = aux ? ring->identity.aux_size : ring->identity.data_size, size = ring_size;
	uint64_t pages = aux ? ring->aux_pages : ring->data_pages;
	size_t page_size = vmcore_page_size(core);

	while (limit && size > MAX(limit, page_size))
		size /= 2;
	if (size == ring_size)
		return ring_image_read(core, ring, aux, image);
	image->size = size;
	image->page_size = page_size;
	image->bytes = malloc(size);
	image->present = calloc(size / page_size, sizeof(*image->present));
	if (!image->bytes || !image->present)
		return -ENOMEM;
	if (vmcore_read(core, ring->user_page, &image->header, sizeof(image->header)) < 0)
		pages = 0;
	/* Trace is written forwards, and records backwards. */
	fill(core, pages, ring_size, aux ? image->header.aux_head - size : image->header.data_head, image);
	return 0;
}
