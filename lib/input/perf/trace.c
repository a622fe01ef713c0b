#include "lib/input/perf/trace.h"

#include "common/base/io.h"
#include "lib/trace/pt/packets.h"
#include "lib/trace/pt/trace-times.h"

/* The words of AUXTRACE_INFO. A mask picks bits of the event's config. */
enum {
	WORD_PMU_TYPE,
	WORD_TIME_SHIFT,
	WORD_TIME_MULT,
	WORD_TIME_ZERO,
	WORD_HAS_TIME_ZERO,
	WORD_TSC_MASK,
	WORD_NORETCOMP_MASK,
	WORD_SWITCH_KIND,
	WORD_SNAPSHOTS,
	WORD_PER_CPU,
	WORD_MTC_MASK,
	WORD_MTC_PERIOD_MASK,
	WORD_TSC_CTC_NUMERATOR,
	WORD_TSC_CTC_DENOMINATOR,
	WORD_CYC_MASK,
	WORD_NONTURBO_RATIO,
	WORD_FILTER_LENGTH,
};

enum { PADDING_MAX = 7, OVERLAPS_TRIED = 64 };

int perf_trace_setup_parse(const struct perf_event_header *record, struct perf_trace_setup *setup)
{
	const struct {
		struct perf_event_header header;
		uint32_t type, reserved;
		uint8_t words[];
	} *info = (const void *)record;

	if (record->size < sizeof(*info))
		return -EBADMSG;

	size_t size = record->size - sizeof(*info), fixed = MIN(size, sizeof(setup->words));

	if (info->type == PERF_TRACE_INTEL_PT && size <= WORD_PER_CPU * sizeof(uint64_t))
		return -EBADMSG;
	*setup = (struct perf_trace_setup){.type = info->type};
	if (info->type != PERF_TRACE_INTEL_PT)
		return 0;
	memcpy(setup->words, info->words, fixed);
	memcpy(setup->filter, info->words + fixed,
	       MIN(MIN(size - fixed, sizeof(setup->filter) - 1), setup->words[WORD_FILTER_LENGTH]));
	return 0;
}

bool perf_trace_is_per_thread(const struct perf_trace_setup *setup)
{
	return setup->type == PERF_TRACE_INTEL_PT && !setup->words[WORD_PER_CPU];
}

/* "GenuineIntel,6,85,7" */
static void parse_cpuid(const char *text, struct pt_info *pt)
{
	unsigned long numbers[3] = {0};

	for (size_t i = 0; i < ARRAY_SIZE(numbers) && text && (text = strchr(text, ',')); i++)
		numbers[i] = strtoul(++text, NULL, 10);
	pt->family = (uint16_t)numbers[0];
	pt->model = (uint8_t)numbers[1];
	pt->stepping = (uint8_t)numbers[2];
}

int perf_trace_describe(const struct perf_trace_setup *setup, const struct perf_header *header,
			struct manifest *manifest)
{
	const uint64_t *words = setup->words, period_mask = words[WORD_MTC_PERIOD_MASK];
	const struct perf_event_attr *attr = NULL;

	for (size_t i = 0; i < header->event_count && !attr; i++)
		if (header->events[i].attr.type == words[WORD_PMU_TYPE])
			attr = &header->events[i].attr;
	if (!attr)
		return -EBADMSG;
	if (setup->filter[0] && !(manifest->recorder.filter = strdup(setup->filter)))
		return -ENOMEM;

	manifest->trace_format = TRACE_INTEL_PT;
	manifest->recorder.kernel = !attr->exclude_kernel;
	manifest->recorder.user = !attr->exclude_user;
	manifest->pt = (struct pt_info){
		.config = attr->config,
		.tsc = attr->config & words[WORD_TSC_MASK],
		.mtc = attr->config & words[WORD_MTC_MASK],
		.cyc = attr->config & words[WORD_CYC_MASK],
		.return_compression = !(attr->config & words[WORD_NORETCOMP_MASK]),
		.mtc_period =
			period_mask ? (attr->config & period_mask) >> __builtin_ctzll(period_mask) & 15 : 0,
		.tsc_ctc_numerator = (uint32_t)words[WORD_TSC_CTC_NUMERATOR],
		.tsc_ctc_denominator = (uint32_t)words[WORD_TSC_CTC_DENOMINATOR],
		.nonturbo_ratio = (uint8_t)words[WORD_NONTURBO_RATIO],
	};
	parse_cpuid(header->cpuid, &manifest->pt);
	if (words[WORD_HAS_TIME_ZERO] && manifest->pt.tsc)
		manifest->tsc = (struct tsc_conversion){.zero = words[WORD_TIME_ZERO],
							.mult = (uint32_t)words[WORD_TIME_MULT],
							.shift = words[WORD_TIME_SHIFT] & 63};
	return 0;
}

int perf_ring_add_piece(struct perf_ring *ring, const struct perf_aux_piece *piece)
{
	if (!piece->size)
		return 0;
	if (ARRAY_RESERVE(ring->pieces, ring->piece_capacity, ring->piece_count + 1) < 0)
		return -ENOMEM;
	ring->pieces[ring->piece_count++] = *piece;
	return 0;
}

int perf_ring_add_record(struct perf_ring *ring, const struct perf_event_header *record)
{
	const struct perf_aux_record *aux = (const void *)record;

	if (record->size < sizeof(*aux))
		return -EBADMSG;
	if (aux->flags & PERF_AUX_FLAG_OVERWRITE) {
		ring->size = aux->size;
	} else if (aux->flags & (PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL)) {
		if (ARRAY_RESERVE(ring->losses, ring->loss_capacity, ring->loss_count + 1) < 0)
			return -ENOMEM;
		ring->losses[ring->loss_count++] = aux->offset + aux->size;
	}
	return 0;
}

void perf_ring_done(struct perf_ring *ring)
{
	free(ring->pieces);
	free(ring->losses);
	*ring = (struct perf_ring){0};
}

struct joiner {
	const struct perf_ring *ring;
	const struct manifest *manifest;
	struct perf_trace *trace;
	bool broken;     /* what comes next does not go on from the trace's end */
	size_t last_psb; /* in the trace; SIZE_MAX if it has none */
	size_t next_loss;
	struct shortage shortage;
};

static int add_break(struct perf_trace *trace)
{
	if (!trace->bytes.size)
		return 0;
	if (ARRAY_RESERVE(trace->breaks, trace->break_capacity, trace->break_count + 1) < 0)
		return -ENOMEM;
	trace->breaks[trace->break_count++] = trace->bytes.size;
	return 0;
}

/* The bytes lie in the trace's own spare room. After a break, nothing before a PSB can be decoded. */
static int append(struct joiner *j, const uint8_t *bytes, size_t size)
{
	struct buffer *all = &j->trace->bytes;
	size_t skipped = j->broken ? pt_find_psb(bytes, size, 0) : 0, before = all->size;

	if (skipped == size)
		return 0;
	if (size - skipped > PERF_TRACE_MAX - all->size)
		return -EFBIG;
	if (j->broken && add_break(j->trace) < 0)
		return -ENOMEM;
	if (bytes + skipped != all->data + before)
		memmove(all->data + before, bytes + skipped, size - skipped);
	all->size += size - skipped;

	size_t psb =
		trace_last_psb(all->data, all->size, j->broken ? before : saturating_sub(before, PSB_SIZE));

	if (psb < all->size)
		j->last_psb = psb;
	j->broken = false;
	return 0;
}

/* Offsets in a ring that overwrites itself count no laps, so they tell only within the first. */
static bool goes_on(const struct perf_ring *ring, bool snapshots, const struct perf_aux_piece *piece)
{
	const struct perf_aux_piece *next = piece + 1;

	if (next == ring->pieces + ring->piece_count || next->offset < piece->offset ||
	    piece->size - (next->offset - piece->offset) > MIN(piece->size, (uint64_t)PADDING_MAX))
		return false;
	return !snapshots || saturating_add(next->offset, next->size) < ring->size;
}

static int add_streamed(struct joiner *j, uint64_t offset, const uint8_t *bytes, size_t size)
{
	const struct perf_ring *ring = j->ring;
	size_t done = 0;

	for (; j->next_loss < ring->loss_count; j->next_loss++) {
		uint64_t loss = ring->losses[j->next_loss];

		if (loss < offset)
			continue;
		if (loss - offset > size)
			break;

		int r = append(j, bytes + done, loss - offset - done);

		if (r < 0)
			return r;
		done = loss - offset;
		j->broken = true;
	}
	return append(j, bytes + done, size - done);
}

/* How many of a snapshot's first bytes repeat the trace up to `end`. Its last segment must be among them. */
static size_t find_overlap(const struct joiner *j, size_t end, const uint8_t *bytes, size_t size)
{
	const struct perf_trace *trace = j->trace;
	size_t stretch = trace->break_count ? trace->breaks[trace->break_count - 1] : 0, overlap = 0;
	const uint8_t *tail = trace->bytes.data + j->last_psb, *found = bytes;
	size_t tail_size = end - j->last_psb;

	for (int tries = 0; tries < OVERLAPS_TRIED; tries++, found++) {
		found = memmem(found, (size_t)(bytes + size - found), tail, tail_size);
		if (!found)
			break;

		size_t before = MIN((size_t)(found - bytes), saturating_sub(j->last_psb, stretch));

		if (memcmp(found - before, tail - before, before) == 0)
			overlap = (size_t)(found - bytes) + tail_size;
	}
	return overlap;
}

/* Where a snapshot starts to be newer than the trace, for when their bytes do not line up. */
static size_t find_newer(struct joiner *j, const uint8_t *bytes, size_t size)
{
	const struct buffer *all = &j->trace->bytes;
	uint64_t known =
		trace_sync_time(j->manifest, all->data + j->last_psb, all->size - j->last_psb, &j->shortage)
			?: trace_end_time(j->manifest, all->data, all->size, &j->shortage);
	size_t at = pt_find_psb(bytes, size, 0);

	while (known && at < size &&
	       trace_sync_time(j->manifest, bytes + at, size - at, &j->shortage) <= known)
		at = pt_find_psb(bytes, size, at + PSB_SIZE);
	return at;
}

static int add_snapshot(struct joiner *j, const uint8_t *bytes, size_t size)
{
	struct buffer *all = &j->trace->bytes;
	size_t end = all->size;

	if (!j->broken || j->last_psb == SIZE_MAX)
		return append(j, bytes, size);
	while (all->size - end < PADDING_MAX && all->data[end - 1] == 0)
		end--;

	size_t known = find_overlap(j, end, bytes, size);

	if (known) {
		all->size = end;
		j->broken = false;
	} else {
		known = find_newer(j, bytes, size);
	}
	return append(j, bytes + known, size - known);
}

/* Puts it where the trace goes on. One that will be the whole trace, unchanged, is not even copied. */
static int read_piece(struct joiner *j, const struct perf_aux_piece *piece, size_t size, uint8_t **bytes)
{
	struct buffer *all = &j->trace->bytes;

	if (j->ring->piece_count == 1 && !j->ring->loss_count && piece->position % sizeof(uint64_t) == 0 &&
	    blob_from_file(0, piece->fd, piece->position, size, &j->trace->mapped) >= 0) {
		*bytes = all->data = (uint8_t *)j->trace->mapped->data;
		return 0;
	}
	if (ARRAY_RESERVE(all->data, all->capacity, all->size + size) < 0)
		return -ENOMEM;
	*bytes = all->data + all->size;
	return pread_all(piece->fd, *bytes, size, piece->position);
}

static int add_piece(struct joiner *j, bool snapshots, const struct perf_aux_piece *piece)
{
	size_t size = goes_on(j->ring, snapshots, piece) ? piece[1].offset - piece->offset : piece->size;

	if (size > PERF_TRACE_MAX)
		return -EFBIG;

	uint8_t *bytes;
	int r = read_piece(j, piece, size, &bytes);

	if (r < 0)
		return r;
	if (piece == j->ring->pieces)
		j->trace->wrapped = piece->offset || (snapshots && pt_find_psb(bytes, size, 0));
	else if (!goes_on(j->ring, snapshots, piece - 1))
		j->broken = true;
	return snapshots ? add_snapshot(j, bytes, size) : add_streamed(j, piece->offset, bytes, size);
}

static int compare_offsets(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

int perf_trace_join(struct perf_ring *ring, const struct perf_trace_setup *setup,
		    const struct manifest *manifest, struct perf_trace *trace)
{
	struct joiner joiner = {.ring = ring, .manifest = manifest, .trace = trace, .last_psb = SIZE_MAX};
	bool snapshots = setup->words[WORD_SNAPSHOTS];
	int r = 0;

	if (ring->loss_count)
		qsort(ring->losses, ring->loss_count, sizeof(*ring->losses), compare_offsets);
	for (size_t i = 0; i < ring->piece_count && r >= 0; i++) {
		r = add_piece(&joiner, snapshots, &ring->pieces[i]);
		if (snapshots && manifest->tsc.mult)
			trace->read_at = tsc_to_time(&manifest->tsc, ring->pieces[i].tsc);
	}
	if (joiner.shortage.ran_short)
		return -ENOMEM;
	return r >= 0 && joiner.broken ? add_break(trace) : r;
}

void perf_trace_done(struct perf_trace *trace)
{
	if (trace->mapped)
		blob_free(trace->mapped);
	else
		buffer_done(&trace->bytes);
	free(trace->breaks);
	*trace = (struct perf_trace){0};
}
