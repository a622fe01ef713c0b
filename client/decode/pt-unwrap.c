#include "client/decode/pt-unwrap.h"

#include "client/decode/pt-clock.h"
#include "client/decode/pt-packets.h"

enum { PSB_PLUS_MAX = 512 };

struct sync_point {
	size_t start, end; /* of its PSB+ */
	uint64_t tsc;
};

/* Returns false if the PSB+ is torn or has no TSC. */
static bool read_sync_point(const struct manifest *manifest, struct pt_packet_decoder *decoder, size_t start,
			    struct sync_point *point)
{
	struct pt_packet packet;

	*point = (struct sync_point){start, start, 0};
	if (pt_pkt_sync_set(decoder, start) < 0)
		return false;
	while (point->end - start < PSB_PLUS_MAX && pt_pkt_next(decoder, &packet, sizeof(packet)) > 0) {
		point->end += packet.size;
		if (packet.type == ppt_tsc)
			point->tsc = pt_full_tsc(&manifest->tsc, packet.payload.tsc.tsc);
		if (packet.type == ppt_psbend || packet.type == ppt_ovf)
			return point->tsc != 0;
	}
	return false;
}

/* `laps` is the ring twice over, so that nothing in it is cut by the wrap. */
static int choose_stretch(const struct manifest *manifest, const struct buffer *laps, size_t *start,
			  size_t *end)
{
	CLEANUP(freep) struct sync_point *points = NULL;
	size_t size = laps->size / 2, count = 0, capacity = 0, newest = 0;
	struct pt_config config;

	pt_configure(&config, &manifest->pt, laps->data, laps->size);

	CLEANUP(pt_pkt_free_decoderp) struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);

	if (!decoder)
		return -ENOMEM;
	for (size_t at = 0; (at = pt_find_psb(laps->data, laps->size, at)) < size; at += PSB_SIZE) {
		if (ARRAY_RESERVE(points, capacity, count + 1) < 0)
			return -ENOMEM;
		if (!read_sync_point(manifest, decoder, at, &points[count]))
			continue;
		if (points[count].tsc >= points[newest].tsc)
			newest = count;
		count++;
	}
	if (!count)
		return 0;

	size_t oldest = newest;

	for (size_t taken = 1; taken < count; taken++) {
		size_t before = (oldest + count - 1) % count;

		if (points[before].tsc > points[oldest].tsc)
			break;
		oldest = before;
	}
	*start = points[oldest].start;
	*end = MIN(points[newest].end + (oldest > newest ? size : 0), laps->size);
	return 0;
}

int pt_unwrap(const struct manifest *manifest, struct blob *ring, struct blob **trace)
{
	CLEANUP(buffer_done) struct buffer laps = {0};
	CLEANUP(buffer_done) struct buffer ordered = {0};
	size_t start = 0, end = 0;
	int r = 0;

	if (ring->size && blob_load(ring, 0, ring->size) >= 0) {
		for (int lap = 0; lap < 2 && r >= 0; lap++)
			r = buffer_append(&laps, ring->data, ring->size);
		blob_unload(ring, 0, ring->size);
		if (r >= 0)
			r = choose_stretch(manifest, &laps, &start, &end);
	}
	if (r >= 0)
		r = end ? buffer_append(&ordered, laps.data + start, end - start)
			: buffer_append(&ordered, NULL, 1);
	return r < 0 ? r : blob_from_buffer(&ordered, trace);
}
