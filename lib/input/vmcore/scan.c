#include "lib/input/vmcore/scan.h"

#include "common/base/parse.h"
#include "common/format/journal/journal-area.h"

#define RING_SIZE_MAX (2 * GIB)

enum { RECORDERS_MAX = 64 };

static bool is_ring_size(uint64_t size, size_t page_size)
{
	return size >= page_size && size <= RING_SIZE_MAX && !(size & (size - 1));
}

static bool is_plausible(const struct ring_identity *ring, size_t page_size)
{
	return ring->role < MARK_ROLES && ring->cpu >= 0 && ring->cpu < CPUS_MAX &&
	       is_ring_size(ring->data_size, page_size) &&
	       (ring->role == MARK_TRACE ? is_ring_size(ring->aux_size, page_size) : !ring->aux_size);
}

static struct found_recorder *recorder_of(const struct vmcore_scan *scan, uint64_t instance)
{
	for (size_t i = 0; i < scan->count; i++)
		if (scan->recorders[i].instance == instance)
			return &scan->recorders[i];
	return NULL;
}

/* A reload rewrites the marks one by one, so the crash may have left some old and one torn. */
static void take_description(struct found_recorder *recorder, const struct ring_mark *mark)
{
	struct recorder_description *held = &recorder->description, fresh;

	if (recorder_description_unpack(mark, &fresh) < 0)
		return;
	if (fresh.facts.generation > held->facts.generation) {
		recorder_description_done(held);
		*held = fresh;
	} else {
		recorder_description_done(&fresh);
	}
}

int vmcore_scan_add_ring(struct vmcore_scan *scan, struct vmcore *core, uint64_t user_page,
			 struct found_ring **ring)
{
	struct ring_mark mark;

	if (vmcore_read(core, user_page + RING_MARK_OFFSET, &mark, sizeof(mark)) < 0 ||
	    !ring_mark_is_ours(&mark))
		return 0;
	if (mark.version != RING_MARK_VERSION)
		scan->foreign_version = mark.version;
	if (mark.version != RING_MARK_VERSION || !is_plausible(&mark.identity, vmcore_page_size(core)))
		return 0;

	struct found_recorder *recorder = recorder_of(scan, mark.identity.instance);

	if (!recorder) {
		if (scan->count == RECORDERS_MAX)
			return 0;
		if (ARRAY_RESERVE(scan->recorders, scan->capacity, scan->count + 1) < 0)
			return -ENOMEM;
		recorder = &scan->recorders[scan->count++];
		*recorder = (struct found_recorder){.instance = mark.identity.instance};
	}
	*ring = (struct found_ring *)found_ring_of(recorder, mark.identity.role, mark.identity.cpu);
	if (*ring)
		return (*ring)->user_page == user_page;
	if (ARRAY_RESERVE(recorder->rings, recorder->ring_capacity, recorder->ring_count + 1) < 0)
		return -ENOMEM;
	*ring = &recorder->rings[recorder->ring_count++];
	**ring = (struct found_ring){
		.identity = mark.identity,
		.paused_from = mark.paused_from,
		.paused_until = mark.paused_until,
		.opened_at = mark.opened_at,
		.opened_by = mark.opened_by < HOLE_CAUSES ? mark.opened_by : HOLE_UNKNOWN,
		.user_page = user_page,
	};
	take_description(recorder, &mark);
	return 1;
}

void vmcore_scan_add_journal(struct vmcore_scan *scan, struct vmcore *core, uint64_t address)
{
	struct journal_area area;

	if (vmcore_read(core, address, &area, sizeof(area)) < 0 ||
	    memcmp(area.magic, JOURNAL_AREA_MAGIC, sizeof(area.magic)) != 0 ||
	    area.version != JOURNAL_AREA_VERSION)
		return;

	struct found_recorder *recorder = recorder_of(scan, area.instance);

	if (recorder)
		recorder->journal = address;
}

void vmcore_scan_done(struct vmcore_scan *scan)
{
	for (size_t i = 0; i < scan->count; i++) {
		recorder_description_done(&scan->recorders[i].description);
		free(scan->recorders[i].rings);
	}
	free(scan->recorders);
	*scan = (struct vmcore_scan){0};
}

const struct found_ring *found_ring_of(const struct found_recorder *recorder, enum mark_role role, int cpu)
{
	for (size_t i = 0; i < recorder->ring_count; i++)
		if (recorder->rings[i].identity.role == role && recorder->rings[i].identity.cpu == cpu)
			return &recorder->rings[i];
	return NULL;
}

int ring_image_read(struct vmcore *core, const struct found_ring *ring, bool aux, struct ring_image *image)
{
	uint64_t pages = aux ? ring->aux_pages : ring->data_pages;

	image->size = aux ? ring->identity.aux_size : ring->identity.data_size;
	image->page_size = vmcore_page_size(core);
	image->bytes = calloc(1, image->size);
	image->present = calloc(image->size / image->page_size, sizeof(*image->present));
	if (!image->bytes || !image->present)
		return -ENOMEM;
	if (vmcore_read(core, ring->user_page, &image->header, sizeof(image->header)) < 0)
		pages = 0;
	for (size_t i = 0; i < image->size / image->page_size; i++) {
		uint64_t page = pages ? VMCORE_POINTER(core, pages + i * sizeof(uint64_t)) : 0;

		image->present[i] =
			page % image->page_size == 0 &&
			vmcore_read(core, page, image->bytes + i * image->page_size, image->page_size) >= 0;
		image->missing += !image->present[i];
	}
	return 0;
}

size_t ring_image_run(const struct ring_image *image, size_t offset)
{
	size_t run = 0;

	while (run < image->size && image->present[(offset + run) % image->size / image->page_size])
		run += image->page_size - (offset + run) % image->page_size;
	return MIN(run, image->size);
}

int ring_image_append(const struct ring_image *image, size_t offset, size_t size, struct buffer *out)
{
	size_t start = offset % image->size, first = MIN(size, image->size - start);
	int r = buffer_append(out, image->bytes + start, first);

	return r < 0 ? r : buffer_append(out, image->bytes, size - first);
}

void ring_image_done(struct ring_image *image)
{
	free(image->bytes);
	free(image->present);
	*image = (struct ring_image){0};
}
