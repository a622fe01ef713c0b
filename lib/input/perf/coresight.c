#include "lib/input/perf/coresight.h"

#include <inttypes.h>

#include "common/base/io.h"
#include "common/base/parse.h"
#include "common/base/search.h"

#define MAGIC_ETMV4 0x4040404040404040ULL
#define MAGIC_ETE 0x5050505050505050ULL

/* The words of AUXTRACE_INFO, and of each unit's registers in it. */
enum { WORD_HEADER, WORD_TYPE, WORD_VERSION, WORD_PMU_AND_COUNT, WORD_SNAPSHOTS, WORD_UNITS };
enum { CONFIGR, TRACEIDR, IDR0, IDR1, IDR2, IDR8, AUTHSTATUS, ETMV4_WORDS, DEVARCH = ETMV4_WORDS, ETE_WORDS };
enum { VIRTUAL_COUNTER = 1, PADDING_MAX = 7 };

struct sink_stop {
	struct perf_origin origin;
	uint64_t end, size, flags;
};

static int add_unit(struct perf_coresight *coresight, bool ete, uint64_t cpu, const uint64_t *words,
		    size_t count)
{
	size_t needed = ete ? ETE_WORDS : ETMV4_WORDS;

	if (count < needed || cpu >= CPUS_MAX / 2 || coresight->unit_count >= CPUS_MAX)
		return -EBADMSG;
	if (ARRAY_RESERVE(coresight->units, coresight->unit_capacity, coresight->unit_count + 1) < 0)
		return -ENOMEM;
	coresight->units[coresight->unit_count++] = (struct trace_unit){
		.cpu = (int)cpu,
		.ete = ete,
		.counts_cpu_time = count > needed && words[needed] == VIRTUAL_COUNTER,
		.trace_id = (uint8_t)words[TRACEIDR],
		.trcconfigr = (uint32_t)words[CONFIGR],
		.trcidr0 = (uint32_t)words[IDR0],
		.trcidr1 = (uint32_t)words[IDR1],
		.trcidr2 = (uint32_t)words[IDR2],
		.trcidr8 = (uint32_t)words[IDR8],
		.trcauthstatus = (uint32_t)words[AUTHSTATUS],
		.trcdevarch = ete ? (uint32_t)words[DEVARCH] : 0,
	};
	return 0;
}

int perf_coresight_add_info(struct perf_coresight *coresight, const struct perf_event_header *record)
{
	const uint64_t *words = (const void *)record;
	size_t total = record->size / sizeof(*words), at = WORD_UNITS;
	int r = 0;

	if (total < WORD_UNITS)
		return -EBADMSG;
	coresight->pmu_type = (uint32_t)(words[WORD_PMU_AND_COUNT] >> 32);

	/* Its magic number, its CPU, and from version 1 on how many words follow. */
	size_t lead = words[WORD_VERSION] ? 3 : 2;

	for (uint32_t left = (uint32_t)words[WORD_PMU_AND_COUNT]; left > 0 && r >= 0; left--) {
		if (total - at < lead)
			return -EBADMSG;
		if (words[at] != MAGIC_ETMV4 && words[at] != MAGIC_ETE) {
			coresight->unknown_units = true;
			return 0;
		}

		uint64_t count = words[WORD_VERSION] ? words[at + 2] : ETMV4_WORDS;

		if (count > total - at - lead)
			return -EBADMSG;
		r = add_unit(coresight, words[at] == MAGIC_ETE, words[at + 1], words + at + lead, count);
		at += lead + count;
	}
	return r;
}

int perf_coresight_add_clock(struct perf_coresight *coresight, const struct perf_event_header *record)
{
	const struct {
		struct perf_event_header header;
		uint64_t shift, mult, zero;
	} *clock = (const void *)record;

	if (record->size < sizeof(*clock))
		return -EBADMSG;
	coresight->clock = (struct tsc_conversion){
		.zero = clock->zero, .mult = (uint32_t)clock->mult, .shift = clock->shift & 63};
	return 0;
}

int perf_coresight_add_event(struct perf_coresight *coresight, const struct perf_event_header *record,
			     const struct perf_origin *origin)
{
	const struct perf_aux_record *aux = (const void *)record;

	if (record->size < (record->type == PERF_RECORD_AUX ? sizeof(*aux) : 2 * sizeof(uint64_t)))
		return -EBADMSG;
	if (record->type != PERF_RECORD_AUX) {
		for (size_t i = 0; i < coresight->unit_count; i++)
			if (coresight->units[i].cpu == origin->cpu)
				trace_unit_take_hw_id(&coresight->units[i], ((const uint64_t *)record)[1]);
		return 0;
	}
	if (ARRAY_RESERVE(coresight->stops, coresight->stop_capacity, coresight->stop_count + 1) < 0)
		return -ENOMEM;
	coresight->stops[coresight->stop_count++] = (struct sink_stop){
		*origin, aux->offset + (aux->flags & PERF_AUX_FLAG_OVERWRITE ? 0 : aux->size), aux->size,
		aux->flags | PERF_AUX_FLAG_OVERWRITE};
	return 0;
}

/* Snapshots may overlap. Of those that hold the last byte, the oldest has most of what came before. */
static const struct perf_aux_piece *piece_with(const struct perf_ring *ring, uint64_t end)
{
	const struct perf_aux_piece *pieces = ring->pieces;
	size_t at = PARTITION_POINT(i, ring->piece_count, pieces[i].offset + pieces[i].size < end);

	return at < ring->piece_count && pieces[at].offset < end ? &pieces[at] : NULL;
}

static int add_stop(struct perf_queue *queue, const struct sink_stop *stop)
{
	const struct perf_aux_piece *piece = piece_with(&queue->ring, stop->end);
	struct buffer *trace = &queue->trace.bytes;
	uint64_t size = piece ? MIN(stop->size, stop->end - piece->offset) : 0;

	queue->trace.wrapped |= size < stop->size && !trace->size;
	if (!size || size > piece->size)
		return 0;
	if (size > PERF_TRACE_MAX - trace->size)
		return -EFBIG;

	int r = buffer_append(trace, NULL, size);

	if (r >= 0)
		r = pread_all(piece->fd, trace->data + trace->size - size, size,
			      piece->position + (stop->end - piece->offset - size));
	return r < 0 ? r
		     : perf_events_add_aux(&queue->events, &stop->origin, trace->size, stop->size,
					   stop->flags);
}

static int warn_of_undescribed(const struct perf_queues *queues, struct manifest *manifest)
{
	uint64_t count = 0;

	for (size_t i = 0; i < queues->count; i++) {
		const struct perf_ring *ring = &queues->all[i]->ring;
		uint64_t held = 0, end = 0;

		for (const struct perf_aux_piece *p = ring->pieces; p && p < ring->pieces + ring->piece_count;
		     p++) {
			held += saturating_sub(p->offset + p->size, MAX(p->offset, end));
			end = p->offset + p->size;
		}
		count += saturating_sub(held,
					queues->all[i]->trace.bytes.size + PADDING_MAX * ring->piece_count);
	}
	if (!count)
		return 0;
	return manifest_warn(
		manifest, "%" PRIu64 " bytes of trace are not decoded: no AUX record describes them", count);
}

static void describe(struct perf_coresight *coresight, struct perf_header *header, struct manifest *manifest)
{
	for (size_t i = 0; i < header->event_count; i++) {
		if (header->events[i].attr.type != coresight->pmu_type)
			continue;
		manifest->recorder.kernel = !header->events[i].attr.exclude_kernel;
		manifest->recorder.user = !header->events[i].attr.exclude_user;
	}
	/* A thread's queue must not get the number of a unit's CPU. */
	for (size_t i = 0; i < coresight->unit_count; i++)
		header->cpu_count = MAX(header->cpu_count, (uint32_t)coresight->units[i].cpu + 1);
	manifest->trace_format = TRACE_CORESIGHT;
	manifest->tsc = coresight->clock;
	manifest->unit_count = coresight->unit_count;
	manifest->units = TAKE_PTR(coresight->units);
}

int perf_coresight_join(struct perf_coresight *coresight, struct perf_header *header,
			struct perf_queues *queues, struct manifest *manifest)
{
	int r = 0;

	for (const struct sink_stop *stop = coresight->stops;
	     stop && stop < coresight->stops + coresight->stop_count && r >= 0; stop++) {
		struct perf_queue *queue;

		r = perf_queues_get(queues, coresight->per_thread ? -1 : stop->origin.cpu, stop->origin.tid,
				    &queue);
		if (r >= 0)
			r = add_stop(queue, stop);
	}
	/* A shared sink also holds the trace of CPUs that left no record of their own. */
	for (size_t i = 0; !coresight->per_thread && i < coresight->unit_count && r >= 0; i++) {
		struct perf_queue *queue;

		r = perf_queues_get(queues, coresight->units[i].cpu, -1, &queue);
	}
	perf_queues_sort(queues);
	describe(coresight, header, manifest);
	return r < 0 ? r : warn_of_undescribed(queues, manifest);
}

void perf_coresight_done(struct perf_coresight *coresight)
{
	free(coresight->units);
	free(coresight->stops);
}
