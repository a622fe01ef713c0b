#include "lib/trace/pt/unwrap.h"

#include "lib/trace/pt/clock.h"
#include "lib/trace/pt/config.h"

enum { PSB_PLUS_MAX = 512 };

struct sync_point {
	size_t start, end; /* of its PSB+ */
	uint64_t tsc;
};

/* Behind a PSB+ that the writer has not finished lies the lap before, which soon has one of these. */
static bool shows_tear(const struct pt_packet *packet)
{
	return packet->type == ppt_psb || packet->type == ppt_tnt_8 || packet->type == ppt_tnt_64 ||
	       packet->type == ppt_tip || packet->type == ppt_tip_pge || packet->type == ppt_tip_pgd;
}

/* Returns false if the PSB+ is torn or has no TSC of the host. */
static bool read_sync_point(const struct manifest *manifest, struct pt_packet_decoder *decoder, size_t start,
			    struct sync_point *point)
{
	struct pt_packet packet;

	*point = (struct sync_point){start, start, 0};
	if (pt_pkt_sync_set(decoder, start) < 0)
		return false;
	while (point->end - start < PSB_PLUS_MAX && pt_pkt_next(decoder, &packet, sizeof(packet)) > 0) {
		if (point->end > start && shows_tear(&packet))
			return false;
		point->end += packet.size;
		if (packet.type == ppt_tsc)
			point->tsc = pt_full_tsc(&manifest->tsc, packet.payload.tsc.tsc);
		if (pt_enters_guest(&packet))
			return false;
		if (packet.type == ppt_psbend || packet.type == ppt_ovf)
			return point->tsc != 0;
	}
	return false;
}

struct sync_points {
	struct sync_point *items;
	size_t count, capacity;
};

static void sync_points_done(struct sync_points *points)
{
	free(points->items);
}

/* Those that start before `limit`. */
static int read_sync_points(const struct manifest *manifest, const struct buffer *trace, size_t limit,
			    struct sync_points *points)
{
	struct pt_config config;

	if (!limit)
		return 0;
	pt_configure(&config, &manifest->pt, trace->data, trace->size);

	CLEANUP(pt_pkt_free_decoderp) struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);

	if (!decoder)
		return -ENOMEM;
	for (size_t at = 0; (at = pt_find_psb(trace->data, trace->size, at)) < limit; at += PSB_SIZE) {
		if (ARRAY_RESERVE(points->items, points->capacity, points->count + 1) < 0)
			return -ENOMEM;
		points->count += read_sync_point(manifest, decoder, at, &points->items[points->count]);
	}
	return 0;
}

int pt_sync_times(const struct manifest *manifest, const struct buffer *trace, struct time_span *times)
{
	CLEANUP(sync_points_done) struct sync_points points = {0};
	struct time_span found = {0};
	int r = read_sync_points(manifest, trace, trace->size, &points);

	if (r < 0)
		return r;
	for (size_t i = 0; i < points.count; i++) {
		uint64_t time = tsc_to_time(&manifest->tsc, points.items[i].tsc);

		found = (struct time_span){i ? MIN(found.from, time) : time, MAX(found.until, time)};
	}
	*times = found;
	return 0;
}

int pt_unwrap_bytes(const struct manifest *manifest, const uint8_t *ring, size_t size, uint64_t until,
		    struct buffer *trace)
{
	/* The ring twice over, so that nothing in it is cut by the wrap. */
	CLEANUP(buffer_done) struct buffer laps = {0};
	CLEANUP(sync_points_done) struct sync_points found = {0};
	int r = 0;

	for (int lap = 0; lap < 2 && r >= 0; lap++)
		r = buffer_append(&laps, ring, size);
	if (r < 0 || (r = read_sync_points(manifest, &laps, size, &found)) < 0)
		return r;

	const struct sync_point *points = found.items;
	size_t count = found.count, newest = count;

	for (size_t i = 0; i < count; i++)
		if (tsc_to_time(&manifest->tsc, points[i].tsc) <= until &&
		    (newest == count || points[i].tsc >= points[newest].tsc))
			newest = i;
	if (newest == count)
		return buffer_append(trace, NULL, 1);

	size_t oldest = newest;

	for (size_t taken = 1; taken < count; taken++) {
		size_t before = (oldest + count - 1) % count;

		if (points[before].tsc > points[oldest].tsc)
			break;
		oldest = before;
	}

	size_t end = MIN(points[newest].end + (oldest > newest ? size : 0), laps.size);

	return buffer_append(trace, laps.data + points[oldest].start, end - points[oldest].start);
}

int pt_unwrap(const struct manifest *manifest, struct blob *ring, struct blob **trace)
{
	CLEANUP(buffer_done) struct buffer ordered = {0};
	bool loaded = ring->size && blob_load(ring, 0, ring->size) >= 0;
	int r = pt_unwrap_bytes(manifest, ring->data, loaded ? ring->size : 0, TIME_NEVER, &ordered);

	if (loaded)
		blob_unload(ring, 0, ring->size);
	return r < 0 ? r : blob_from_buffer(&ordered, trace);
}
