#include "lib/trace/pt/pieces.h"

#include "lib/trace/pt/clock.h"
#include "lib/trace/pt/config.h"
#include "lib/trace/pt/unwrap.h"

/* A PSB+ that is torn ends with its last whole packet. Returns whether it lies in a guest. */
static bool read_sync(const struct manifest *manifest, struct pt_packet_decoder *decoder,
		      struct pt_piece *piece)
{
	struct pt_clock clock = {.manifest = manifest};
	struct pt_packet packet = {0};
	bool in_guest = false;

	piece->sync_end = piece->start;
	if (pt_pkt_sync_set(decoder, piece->start) < 0)
		return false;
	while (packet.type != ppt_psbend && packet.type != ppt_ovf &&
	       pt_pkt_next(decoder, &packet, sizeof(packet)) > 0 &&
	       piece->sync_end + packet.size <= piece->end) {
		piece->sync_end += packet.size;
		if (packet.type == ppt_tsc)
			pt_clock_tsc(&clock, packet.payload.tsc.tsc);
		in_guest = in_guest || pt_enters_guest(&packet);
	}
	piece->time = in_guest ? 0 : clock.time;
	return in_guest;
}

static size_t last_packet_end(struct pt_packet_decoder *decoder, const struct pt_piece *piece)
{
	size_t end = piece->sync_end;
	struct pt_packet packet;

	if (pt_pkt_sync_set(decoder, end) < 0)
		return end;
	while (pt_pkt_next(decoder, &packet, sizeof(packet)) > 0 && end + packet.size <= piece->end)
		end += packet.size;
	return end;
}

static int find_pieces(const struct manifest *manifest, const struct recording_cpu *cpu, size_t size,
		       struct pt_pieces *pieces)
{
	struct pt_config config;

	pt_configure(&config, &manifest->pt, pieces->trace, size);

	CLEANUP(pt_pkt_free_decoderp) struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);

	if (!decoder)
		return -ENOMEM;
	for (size_t at = pt_find_psb(pieces->trace, size, 0); at < size;) {
		size_t next = pt_find_psb(pieces->trace, size, at + PSB_SIZE);
		uint64_t stop = recording_break_after(cpu, at);
		bool cut =
			next - at >= PSB_SIZE + PT_CUT_SIZE && pt_cut_before(pieces->trace, next) != GAP_NONE;
		struct pt_piece piece = {.start = at,
					 .end = MIN(next - (cut ? PT_CUT_SIZE : 0), stop),
					 .breaks_off = cut || stop <= next};
		bool in_guest = read_sync(manifest, decoder, &piece);

		if (piece.breaks_off)
			piece.end = last_packet_end(decoder, &piece);
		/* What starts in a guest has its time from the trace before it, and so stays with that. */
		if (in_guest && pieces->count && !pieces->items[pieces->count - 1].breaks_off) {
			const struct pt_piece *before = &pieces->items[--pieces->count];

			piece.start = before->start;
			piece.sync_end = before->sync_end;
			piece.time = before->time;
		}
		if (ARRAY_RESERVE(pieces->items, pieces->capacity, pieces->count + 1) < 0)
			return -ENOMEM;
		pieces->items[pieces->count++] = piece;
		at = next;
	}
	return 0;
}

int pt_pieces_load(const struct recording *recording, const struct recording_cpu *cpu,
		   struct pt_pieces *pieces)
{
	struct blob *trace = cpu->trace;
	int r;

	if (cpu->info->unfrozen) {
		if ((r = pt_unwrap(&recording->manifest, trace, &pieces->unwrapped)) < 0)
			return r;
		trace = pieces->unwrapped;
	}
	if ((r = blob_load(trace, 0, trace->size)) < 0)
		return r;
	pieces->loaded = trace;
	pieces->trace = trace->data;
	return 0;
}

void pt_pieces_unload(struct pt_pieces *pieces)
{
	if (pieces->loaded)
		blob_unload(pieces->loaded, 0, pieces->loaded->size);
	blob_free(TAKE_PTR(pieces->unwrapped));
	pieces->loaded = NULL;
	pieces->trace = NULL;
}

int pt_pieces_read(const struct recording *recording, const struct recording_cpu *cpu,
		   struct pt_pieces *pieces)
{
	if (recording->manifest.trace_format != TRACE_INTEL_PT || !cpu->trace || !cpu->trace->size)
		return 0;

	int r = pt_pieces_load(recording, cpu, pieces);

	return r < 0 ? r : find_pieces(&recording->manifest, cpu, pieces->loaded->size, pieces);
}

void pt_pieces_done(struct pt_pieces *pieces)
{
	pt_pieces_unload(pieces);
	free(pieces->items);
}
