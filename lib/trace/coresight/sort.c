#include "lib/trace/coresight/sort.h"

#include <inttypes.h>

/* A frame has 15 bytes of data and trace ids, and one with the low bits of the even ones. */
enum { FRAME_SIZE = 16, ID_PADDING = 0, ID_RESERVED = 0x70, IDS = 0x80 };

/* What one AUX record describes. */
struct delivery {
	size_t ring; /* the index of the CPU that has it */
	uint64_t start, end;
	struct perf_origin origin;
	bool raw, cut, truncated;
};

struct destination {
	struct buffer bytes;
	size_t delivery; /* 1 + the number of the one that its last fragment is from; 0 if that is closed */
	uint64_t last_stop; /* of its sink */
	bool lost;
};

struct sorter {
	struct recording *recording;
	struct delivery *deliveries;
	size_t count, capacity;
	struct destination *destinations; /* one for each CPU */
	uint64_t undescribed, foreign, unnamed;
};

static void sorter_done(struct sorter *s)
{
	for (size_t i = 0; s->destinations && i < s->recording->manifest.cpu_count; i++)
		buffer_done(&s->destinations[i].bytes);
	free(s->destinations);
	free(s->deliveries);
}

static const struct trace_unit *unit_of_cpu(const struct manifest *manifest, int cpu)
{
	for (size_t i = 0; i < manifest->unit_count; i++)
		if (manifest->units[i].cpu == cpu)
			return &manifest->units[i];
	return NULL;
}

static int list_deliveries(struct sorter *s, size_t ring)
{
	const struct recording_cpu *cpu = &s->recording->cpus[ring];
	const struct perf_layout *layout = &s->recording->manifest.layouts[STREAM_EVENTS];
	uint64_t size = cpu->trace->size, described = 0, done = 0;
	const struct perf_event_header *record;
	size_t offset = 0;

	while (perf_record_next(cpu->aux_records.data, cpu->aux_records.size, &offset, &record) > 0) {
		const struct perf_aux_record *aux = (const void *)record;
		struct delivery delivery = {.ring = ring};

		if (record->type != PERF_RECORD_AUX || record->size < sizeof(*aux) || !aux->size ||
		    perf_parse_origin(layout, record, &delivery.origin) < 0)
			continue;

		/* Of a ring that overwrites itself, the kernel reports where the new bytes end. */
		uint64_t end = aux->offset + (aux->flags & PERF_AUX_FLAG_OVERWRITE ? 0 : aux->size);
		uint64_t age = cpu->info->trace_head - end;

		if (age >= size - done)
			continue;
		delivery.end = size - age;
		delivery.start = MAX(saturating_sub(delivery.end, aux->size), done);
		delivery.cut = delivery.end - delivery.start < aux->size;
		delivery.raw = aux->flags & PERF_AUX_FLAG_CORESIGHT_FORMAT_RAW;
		delivery.truncated = aux->flags & (PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL |
						   PERF_AUX_FLAG_COLLISION);
		if (ARRAY_RESERVE(s->deliveries, s->capacity, s->count + 1) < 0)
			return -ENOMEM;
		s->deliveries[s->count++] = delivery;
		described += delivery.end - delivery.start;
		done = delivery.end;
	}
	s->undescribed += size - described;
	return 0;
}

static int compare_deliveries(const void *left, const void *right)
{
	const struct delivery *a = left, *b = right;

	if (a->origin.time != b->origin.time)
		return COMPARE(a->origin.time, b->origin.time);
	return a->ring != b->ring ? COMPARE(a->ring, b->ring) : COMPARE(a->start, b->start);
}

/* Where the bytes of one trace id go. */
struct route {
	const struct trace_unit *unit; /* NULL for nowhere */
	size_t cpu_index;
};

static int deliver(struct sorter *s, const struct delivery *delivery, struct route route,
		   const uint8_t *bytes, size_t size, bool after_loss)
{
	struct recording_cpu *cpu = &s->recording->cpus[route.cpu_index];
	struct destination *to = &s->destinations[route.cpu_index];
	size_t number = 1 + (size_t)(delivery - s->deliveries);

	if (to->delivery != number || cpu->fragments[cpu->fragment_count - 1].unit != route.unit) {
		const struct manifest *manifest = &s->recording->manifest;
		uint64_t until = delivery->origin.time;

		if (!until && !trace_unit_is_timed(manifest, route.unit))
			until = manifest->trigger.time;

		bool same_stop = cpu->fragment_count && to->last_stop == until;
		uint64_t from = same_stop ? cpu->fragments[cpu->fragment_count - 1].from
					  : MAX(to->last_stop, cpu->info->started_at);

		if (ARRAY_RESERVE(cpu->fragments, cpu->fragment_capacity, cpu->fragment_count + 1) < 0)
			return -ENOMEM;
		cpu->fragments[cpu->fragment_count++] = (struct trace_fragment){
			.start = to->bytes.size,
			.from = MIN(from, until),
			.until = until,
			.unit = route.unit,
			.task = route.cpu_index == delivery->ring
					? (struct task_id){delivery->origin.pid, delivery->origin.tid}
					: (struct task_id){TASK_UNKNOWN, TASK_UNKNOWN},
			.after_loss = after_loss || to->lost,
		};
		*to = (struct destination){to->bytes, number, until, delivery->truncated};
	}
	cpu->fragments[cpu->fragment_count - 1].end = to->bytes.size + size;
	return buffer_append(&to->bytes, bytes, size);
}

/* A ring that is no CPU's follows one thread, and keeps all that it holds. */
static void find_routes(const struct sorter *s, const struct delivery *delivery,
			struct route routes[static IDS])
{
	const struct manifest *manifest = &s->recording->manifest;
	const struct trace_unit *own = unit_of_cpu(manifest, manifest->cpus[delivery->ring].cpu);
	const struct trace_unit *last = own ? own : unit_of_cpu(manifest, delivery->origin.cpu);

	for (const struct trace_unit *unit = manifest->units; unit < manifest->units + manifest->unit_count;
	     unit++) {
		size_t index = own ? 0 : delivery->ring;

		if (unit->trace_id == ID_PADDING || unit->trace_id >= ID_RESERVED ||
		    (last && unit->sink != last->sink))
			continue;
		while (own && index < manifest->cpu_count && manifest->cpus[index].cpu != unit->cpu)
			index++;
		if (index < manifest->cpu_count)
			routes[unit->trace_id] = (struct route){unit, index};
	}
}

/* The driver writes one over the oldest bytes of a sink that has wrapped. */
static bool is_barrier(const uint8_t *frame)
{
	static const uint32_t sync[] = {0x7fffffff, 0x7fffffff, 0x7fffffff, 0x7fffffff};

	return memcmp(frame, sync, FRAME_SIZE) == 0;
}

/* Gives each data byte of a frame its trace id. Returns how many there are. */
static size_t unpack_frame(const uint8_t *frame, int *id, uint8_t *bytes, int *ids)
{
	size_t count = 0;

	for (size_t i = 0; i < FRAME_SIZE; i += 2) {
		int extra = frame[FRAME_SIZE - 1] >> (i / 2) & 1, before = *id;
		bool is_id = frame[i] & 1;

		if (is_id) {
			*id = frame[i] >> 1;
		} else {
			ids[count] = *id;
			bytes[count++] = (uint8_t)(frame[i] | extra);
		}
		if (i + 2 == FRAME_SIZE)
			break;
		/* Beside an id, the bit says that it holds only after the next byte. */
		ids[count] = is_id && extra ? before : *id;
		bytes[count++] = frame[i + 1];
	}
	return count;
}

/* Any unit of the sink may have had trace in what is lost, even one that has none in what is left. */
static void note_loss(struct sorter *s, const struct route routes[static IDS])
{
	for (size_t i = 0; i < IDS; i++) {
		if (routes[i].unit) {
			s->destinations[routes[i].cpu_index].delivery = 0;
			s->destinations[routes[i].cpu_index].lost = true;
		}
	}
}

static int sort_frames(struct sorter *s, const struct delivery *delivery, const uint8_t *ring)
{
	uint64_t at = delivery->start + (delivery->cut ? (delivery->end - delivery->start) % FRAME_SIZE : 0);
	bool named = false;
	struct route routes[IDS] = {0};
	int id = -1, r = 0;

	find_routes(s, delivery, routes);
	if (delivery->cut)
		note_loss(s, routes);
	for (; at + FRAME_SIZE <= delivery->end && r >= 0; at += FRAME_SIZE) {
		uint8_t bytes[FRAME_SIZE];
		int ids[FRAME_SIZE];

		if (is_barrier(ring + at)) {
			note_loss(s, routes);
			id = -1;
			continue;
		}

		size_t count = unpack_frame(ring + at, &id, bytes, ids);

		for (size_t i = 0, run; i < count && r >= 0; i += run) {
			for (run = 1; i + run < count && ids[i + run] == ids[i];)
				run++;
			if (ids[i] <= ID_PADDING || ids[i] >= ID_RESERVED)
				continue;
			named = true;
			if (routes[ids[i]].unit)
				r = deliver(s, delivery, routes[ids[i]], bytes + i, run, false);
			else
				s->foreign += run;
		}
	}
	if (delivery->truncated)
		note_loss(s, routes);
	s->unnamed += named ? 0 : delivery->end - delivery->start;
	return r;
}

static int sort_delivery(struct sorter *s, const struct delivery *delivery)
{
	const struct manifest *manifest = &s->recording->manifest;
	const uint8_t *ring = s->recording->cpus[delivery->ring].trace->data;

	if (!delivery->raw)
		return sort_frames(s, delivery, ring);

	const struct trace_unit *unit = unit_of_cpu(manifest, manifest->cpus[delivery->ring].cpu)
						?: unit_of_cpu(manifest, delivery->origin.cpu);

	return deliver(s, delivery, (struct route){unit ?: manifest->units, delivery->ring},
		       ring + delivery->start, delivery->end - delivery->start, delivery->cut);
}

static int load_ring(struct sorter *s, size_t index)
{
	struct recording_cpu *cpu = &s->recording->cpus[index];
	char member[32];

	/* A sink that goes on writing leaves its records behind. */
	if (!cpu->trace || !cpu->trace->size || cpu->info->unfrozen)
		return 0;

	int r = blob_load(cpu->trace, 0, cpu->trace->size);

	if (r == -EBADMSG)
		return recording_note_damage(s->recording, "%s is damaged, and is not decoded",
					     stream_member(member, cpu->info->cpu, STREAM_TRACE));
	return r < 0 ? r : list_deliveries(s, index);
}

static int replace_trace(struct sorter *s, size_t index)
{
	struct recording_cpu *cpu = &s->recording->cpus[index];
	struct stream_info *info = &s->recording->manifest.cpus[index].streams[STREAM_TRACE];
	struct buffer *bytes = &s->destinations[index].bytes;

	blob_free(TAKE_PTR(cpu->trace));
	buffer_done(&cpu->aux_records);
	info->size = bytes->size;
	info->present |= bytes->size > 0;
	info->wrapped |= cpu->fragment_count && cpu->fragments->after_loss;
	return info->present ? blob_from_buffer(bytes, &cpu->trace) : 0;
}

static int warn_of_bytes(struct manifest *manifest, uint64_t count, const char *why)
{
	return count ? manifest_warn(manifest, "%" PRIu64 " bytes of trace are not decoded: %s", count, why)
		     : 0;
}

static int warn_of_timing(struct recording *recording)
{
	struct manifest *manifest = &recording->manifest;
	static const char effect[] = "so all that ran between two stops of a sink has the time of the second";
	const struct trace_unit *unit = manifest->units;

	while (unit < manifest->units + manifest->unit_count && trace_unit_is_timed(manifest, unit))
		unit++;
	recording->dated_late = unit < manifest->units + manifest->unit_count;
	/* A trimmed file has the warning already. */
	if (!recording->dated_late || manifest->trimmed.code)
		return 0;
	return manifest_warn(manifest, "%s, %s",
			     unit->trcconfigr & TRCCONFIGR_TS
				     ? "the trace's timestamps are not on the CPU's clock"
				     : "the trace has no timestamps",
			     effect);
}

int coresight_sort(struct recording *recording)
{
	struct manifest *manifest = &recording->manifest;
	CLEANUP(sorter_done) struct sorter s = {.recording = recording};
	int r = (s.destinations = calloc(manifest->cpu_count + 1, sizeof(*s.destinations))) ? 0 : -ENOMEM;

	for (size_t i = 0; i < manifest->cpu_count && r >= 0; i++)
		r = load_ring(&s, i);
	if (s.count)
		qsort(s.deliveries, s.count, sizeof(*s.deliveries), compare_deliveries);
	for (size_t i = 0; i < s.count && r >= 0; i++)
		r = sort_delivery(&s, &s.deliveries[i]);
	for (size_t i = 0; i < manifest->cpu_count && r >= 0; i++)
		r = replace_trace(&s, i);
	if (r < 0 || (r = warn_of_bytes(manifest, s.undescribed, "no AUX record describes them")) < 0 ||
	    (r = warn_of_bytes(manifest, s.foreign, "their trace id is that of no recorded CPU")) < 0 ||
	    (r = warn_of_bytes(manifest, s.unnamed, "their frames name no trace unit")) < 0)
		return r;
	return warn_of_timing(recording);
}
