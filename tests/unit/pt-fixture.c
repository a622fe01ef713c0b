#include "tests/unit/pt-fixture.h"

#include "lib/input/streams.h"
#include <inttypes.h>

struct fixture_input {
	struct recording_input input;
	const struct fixture *fixture;
};

void fixture_init(struct fixture *fixture)
{
	struct pt_config config;

	*fixture = (struct fixture){
		.manifest = {.trace_format = TRACE_INTEL_PT,
			     .recorder.kernel = true,
			     .tsc.mult = 1,
			     .pt = {.family = 6,
				    .model = 85,
				    .tsc = true,
				    .return_compression = true,
				    .mtc_period = MTC_PERIOD,
				    .tsc_ctc_numerator = TSC_PER_CTC,
				    .tsc_ctc_denominator = 1,
				    .nonturbo_ratio = NONTURBO_RATIO}},
		.trace = malloc(TRACE_ROOM),
	};
	pt_config_init(&config);
	config.begin = fixture->trace;
	config.end = fixture->trace + TRACE_ROOM;
	fixture->encoder = pt_alloc_encoder(&config);
	assert_non_null(fixture->encoder);
}

void fixture_done(struct fixture *fixture)
{
	for (size_t i = 0; i < fixture->image_count; i++)
		buffer_done(&fixture->images[i]);
	buffer_done(&fixture->journal);
	pt_free_encoder(fixture->encoder);
	free(fixture->trace);
}

static void add_code_bytes(struct fixture *fixture, struct object_builder *builder, const uint8_t *code,
			   size_t size)
{
	size_t start = 0;

	for (size_t at = 0, piece; fixture->withheld && at < size; at += piece) {
		piece = fixture->withholds_names ? 16 : 1 + random_below(fixture->seed, 40);
		if (random_below(fixture->seed, 100) >= fixture->withheld)
			continue;
		if (at > start)
			assert_int_equal(object_add_extent(builder, EXTENT_CODE, start, start, code + start,
							   at - start),
					 0);
		start = at + piece;
	}
	if (start < size)
		assert_int_equal(
			object_add_extent(builder, EXTENT_CODE, start, start, code + start, size - start), 0);
}

struct journal_map *fixture_map(struct fixture *fixture, uint64_t time, int32_t pid, uint64_t address,
				const void *code, size_t size, const char *symbol)
{
	CLEANUP(object_builder_freep) struct object_builder *builder = NULL;
	uint64_t id = ++fixture->image_count;

	assert_in_range(id, 1, FIXTURE_IMAGES);
	assert_int_equal(object_builder_new(&(struct object_info){.word_size = 8}, &builder), 0);
	add_code_bytes(fixture, builder, code, size);
	if (fixture->withheld && !fixture->withholds_names)
		object_builder_name_absent_code(builder);

	CLEANUP(freep) char *names = symbol ? strdup(symbol) : NULL;
	char *rest = names;

	for (uint64_t offset = 0; rest; offset += 16)
		assert_int_equal(object_add_symbol(builder, offset, 0, strsep(&rest, " "), RANK_GLOBAL), 0);
	assert_int_equal(object_builder_finish(builder, &fixture->images[id - 1]), 0);
	add_code(&fixture->journal, time, id, CODE_COPIED)->digest[0] = (uint8_t)id;

	enum map_kind kind = pid != KERNEL_PID ? MAP_KIND_FILE : symbol ? MAP_KIND_KERNEL : MAP_KIND_MODULE;
	struct journal_map *map = add_map(&fixture->journal, time, pid, kind, address, size, "program");

	map->code_id = id;
	return map;
}

void put_packet(struct fixture *fixture, struct pt_packet packet)
{
	int size = pt_enc_next(fixture->encoder, &packet);

	assert_true(size > 0);
	fixture->size += (size_t)size;
	if (packet.type == ppt_psb || packet.type == ppt_ovf)
		fixture->last_ip = 0;
}

void put_ip(struct fixture *fixture, enum pt_packet_type type, uint64_t ip)
{
	enum pt_ip_compression forms[5] = {pt_ipc_full};
	uint64_t changed = ip ^ fixture->last_ip;
	size_t count = 1;

	if ((uint64_t)((int64_t)(ip << 16) >> 16) == ip)
		forms[count++] = pt_ipc_sext_48;
	if (!(changed >> 48))
		forms[count++] = pt_ipc_update_48;
	if (!(changed >> 32))
		forms[count++] = pt_ipc_update_32;
	if (!(changed >> 16))
		forms[count++] = pt_ipc_update_16;

	enum pt_ip_compression form = forms[fixture->seed ? random_below(fixture->seed, count) : count - 1];

	PUT(fixture, type, .ip = {ip ? form : pt_ipc_suppressed, ip});
	if (ip)
		fixture->last_ip = ip;
}

void put_tnt(struct fixture *fixture, const char *outcomes)
{
	struct pt_packet_tnt tnt = {0};

	for (; *outcomes; outcomes++, tnt.bit_size++)
		tnt.payload = tnt.payload << 1 | (*outcomes == 'T');
	PUT(fixture, tnt.bit_size > 6 ? ppt_tnt_64 : ppt_tnt_8, .tnt = tnt);
}

void put_tsc(struct fixture *fixture, uint64_t tsc)
{
	PUT(fixture, ppt_tsc, .tsc = {tsc & ((1ULL << 56) - 1)});
	PUT(fixture, ppt_tma, .tma = {(uint16_t)(tsc / TSC_PER_CTC), (uint16_t)(tsc % TSC_PER_CTC)});
}

void put_mode(struct fixture *fixture, enum pt_exec_mode mode)
{
	PUT(fixture, ppt_mode, .mode = {pt_mol_exec, {.exec = pt_set_exec_mode(mode)}});
}

void put_sync(struct fixture *fixture, uint64_t tsc, uint64_t ip)
{
	PUT(fixture, ppt_psb);
	put_tsc(fixture, tsc);
	put_mode(fixture, ptem_64bit);
	if (ip)
		put_ip(fixture, ppt_fup, ip);
	PUT(fixture, ppt_psbend);
}

void put_stop(struct fixture *fixture, uint64_t ip)
{
	put_ip(fixture, ppt_fup, ip);
	put_ip(fixture, ppt_tip_pgd, 0);
}

static int open_image(struct recording_input *input, const struct mapping *mapping, struct object **object)
{
	const struct buffer *image =
		&((struct fixture_input *)input)->fixture->images[mapping->code->digest[0] - 1];
	struct blob *blob = NULL;

	assert_int_equal(blob_from_memory(image->data, image->size, &blob), 0);
	return object_open(blob, object, NULL);
}

static void free_input(struct recording_input *input)
{
	free(input);
}

static void *copy_of(const void *data, size_t size)
{
	struct buffer copy = {0};

	assert_int_equal(buffer_append(&copy, data, size), 0);
	return copy.data;
}

static void add_trace(struct recording *recording, size_t cpu_index, const struct fixture *fixture,
		      const uint8_t *trace, size_t size)
{
	struct recording_cpu *cpu = &recording->cpus[cpu_index];
	struct blob *streams[STREAM_KINDS] = {0};
	struct buffer bytes = {0};

	recording->manifest.cpus[cpu_index].streams[STREAM_TRACE].size = size;
	assert_int_equal(buffer_append(&bytes, trace, size), 0);
	assert_int_equal(blob_from_buffer(&bytes, &streams[STREAM_TRACE]), 0);
	assert_int_equal(recording_add_streams(recording, cpu_index, streams), 0);
	if (fixture->switches) {
		free(cpu->switches);
		cpu->switches =
			copy_of(fixture->switches, fixture->switch_count * sizeof(*fixture->switches));
		cpu->switch_count = fixture->switch_count;
	}
}

static struct recording *make_recording(const struct fixture *fixture, const uint8_t *trace, size_t size)
{
	struct fixture_input input = {{.open_object = open_image, .free = free_input}, fixture};
	struct manifest manifest = fixture->manifest;
	struct buffer journal = {0};
	struct recording *recording = NULL;

	manifest.cpu_count = (fixture->elsewhere || fixture->twin ? 2 : 1) + fixture->idle_cpus;
	manifest.cpus = calloc(manifest.cpu_count, sizeof(*manifest.cpus));
	assert_non_null(manifest.cpus);
	manifest.cpus[0] = (struct cpu_info){.unfrozen = fixture->unfrozen,
					     .frozen_at = fixture->frozen_at,
					     .streams[STREAM_TRACE] = {true, false, size}};
	for (size_t i = 1; i < manifest.cpu_count; i++)
		manifest.cpus[i].cpu = (int)i;
	if (fixture->twin)
		manifest.cpus[1].streams[STREAM_TRACE] = manifest.cpus[0].streams[STREAM_TRACE];
	assert_int_equal(buffer_append(&journal, fixture->journal.data, fixture->journal.size), 0);
	assert_int_equal(recording_new(&manifest, &journal, copy_of(&input, sizeof(input)), &recording), 0);
	add_trace(recording, 0, fixture, trace, size);
	if (fixture->twin)
		add_trace(recording, 1, fixture->twin, fixture->twin->trace, fixture->twin->size);
	if (fixture->sample_count) {
		free(recording->cpus[0].samples);
		recording->cpus[0].samples =
			copy_of(fixture->samples, fixture->sample_count * sizeof(*fixture->samples));
		recording->cpus[0].sample_count = fixture->sample_count;
	}
	if (fixture->elsewhere) {
		struct task_switch switches[] = {{0}, *fixture->elsewhere};

		free(recording->cpus[1].switches);
		recording->cpus[1].switches = copy_of(switches, sizeof(switches));
		recording->cpus[1].switch_count = 2;
	}
	return recording;
}

struct decoded decode_bytes(const struct fixture *fixture, const uint8_t *trace, size_t size,
			    struct flow_options options)
{
	struct decoded decoded = {.recording = make_recording(fixture, trace, size)};
	CLEANUP(flow_freep) struct flow *flow = NULL;
	struct flow_batch batch;
	int r;

	assert_int_equal(flow_open(decoded.recording, &options, &flow, NULL), 0);
	while ((r = flow_next(flow, 0, &batch)) > 0) {
		assert_int_equal(ARRAY_RESERVE(decoded.events, decoded.capacity, decoded.count + batch.count),
				 0);
		memcpy(decoded.events + decoded.count, batch.events, batch.count * sizeof(*batch.events));
		decoded.count += batch.count;
	}
	assert_int_equal(r, 0);
	for (size_t i = 1; i < decoded.count; i++)
		assert_true(decoded.events[i - 1].time <= decoded.events[i].time);
	decoded.totals = *flow_totals(flow, 0);
	return decoded;
}

struct decoded decode_fixture(const struct fixture *fixture)
{
	return decode_bytes(fixture, fixture->trace, fixture->size,
			    (struct flow_options){.decoder = fixture->decoder, .threads = 1});
}

void decoded_done(struct decoded *decoded)
{
	recording_free(decoded->recording);
	free(decoded->events);
}

size_t count_gaps(const struct decoded *decoded, enum gap_cause cause)
{
	size_t count = 0;

	for (const struct flow_event *e = decoded->events; e < decoded->events + decoded->count; e++)
		count += e->kind == FLOW_GAP && (cause == GAP_NONE || e->gap.cause == cause);
	return count;
}

void assert_flow(const struct fixture *fixture, const char *expected)
{
	CLEANUP(decoded_done) struct decoded decoded = decode_fixture(fixture);
	CLEANUP(freep) char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	for (const struct flow_event *e = decoded.events; e < decoded.events + decoded.count; e++) {
		if (e->kind == FLOW_RANGE && e->branch != BRANCH_NONE)
			fprintf(out, " %" PRIx64 ">%" PRIx64, e->from, e->to);
		else if (e->kind == FLOW_BEGIN)
			fprintf(out, " begin:%" PRIx64, e->to);
		else if (e->kind == FLOW_END)
			fputs(" end", out);
		else if (e->kind == FLOW_GAP)
			fprintf(out, " gap:%s", gap_cause_name(e->gap.cause));
		else if (e->kind == FLOW_TASK && fixture->switches)
			fprintf(out, " task:%d", e->task.tid);
	}
	fclose(out);
	assert_string_equal(text + (size > 0), expected);
}
