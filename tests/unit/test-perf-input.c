/* perf.data files that no recording at hand is like, built record by record. */
#include <dlfcn.h>
#include <elf.h>
#include <gnu/libc-version.h>
#include <sys/stat.h>
#include <zstd.h>

#include "lib/input/open.h"
#include "lib/input/perf/file.h"
#include "lib/model/coverage.h"
#include "tests/unit/pt-fixture.h"
#include "tests/unit/scratch.h"

#define TEXT_START 0xffffffff81000000
#define ORIGIN (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU)
#define WORDS(...) (const uint64_t[]){__VA_ARGS__}, sizeof((const uint64_t[]){__VA_ARGS__})
#define TASK(pid) ((uint64_t)(pid) << 32 | (pid))

enum { PT_TYPE = 8, PT_ID = 11, OTHER_ID = 12, SEGMENTS = 8, TAKEN = 5, TSC_BIT = 0x400 };

static void put(struct buffer *file, const void *data, size_t size)
{
	assert_int_equal(buffer_append(file, data, size), 0);
}

static void put_record(struct buffer *file, uint32_t type, const void *body, size_t size)
{
	put(file, &(struct perf_event_header){type, 0, (uint16_t)(8 + size)}, 8);
	put(file, body, size);
}

/* With the trailer of the first event. */
static void put_named(struct buffer *file, uint32_t type, const void *body, size_t size, const char *name)
{
	CLEANUP(buffer_done) struct buffer all = {0};

	put(&all, body, size);
	if (name) {
		put(&all, name, strlen(name));
		put(&all, NULL, 8 - strlen(name) % 8);
	}
	put(&all, WORDS(0, 0, 0, PT_ID));
	put_record(file, type, all.data, all.size);
}

static void put_event(struct buffer *file, struct perf_event_attr attr, uint32_t size, uint64_t id)
{
	uint8_t body[512];

	memset(body, 0xee, sizeof(body));
	attr.size = size;
	attr.sample_id_all = 1;
	memcpy(body, &attr, MIN(size, sizeof(attr)));
	memcpy(body + size, &id, sizeof(id));
	put_record(file, TOOL_RECORD_ATTR, body, size + sizeof(id));
}

static struct buffer start_with(struct perf_event_attr attr)
{
	struct buffer file = {0};

	put(&file, "PERFILE2", 8);
	put(&file, WORDS(16));
	put_event(&file, attr, PERF_ATTR_SIZE_VER0, PT_ID);
	return file;
}

static struct buffer start_file(void)
{
	return start_with((struct perf_event_attr){
		.type = PT_TYPE, .config = TSC_BIT, .sample_type = ORIGIN, .exclude_user = 1});
}

static int try_open(const struct buffer *file, size_t size, struct recording **recording, struct error *error)
{
	scratch_write("data", file->data, size);
	return recording_open(".", recording, error);
}

static struct recording *open_file(struct buffer *file)
{
	struct recording *recording;
	struct error error;

	if (try_open(file, file->size, &recording, &error) < 0)
		fail_msg("%s", error.text);
	buffer_done(file);
	return recording;
}

static void put_samples(struct buffer *file)
{
	put_named(file, PERF_RECORD_COMM, WORDS(TASK(7)), "a b\n\033[2J");
	put_record(file, PERF_RECORD_SAMPLE, WORDS(PT_ID, TASK(7), 100, 1));
	put_record(file, 60, WORDS(1, 2, 3));
	put_record(file, 999, "odd", 3);
	put_record(file, TOOL_RECORD_FEATURE, WORDS(200, UINT64_MAX));
	put_record(file, PERF_RECORD_SAMPLE,
		   WORDS(OTHER_ID, 0x1234, TASK(7), 200, 0xdead, 1, 2, 0x1234, 0x5678));
}

static struct buffer start_two_layouts(void)
{
	struct buffer file = start_file();
	uint64_t fields = ORIGIN | PERF_SAMPLE_IP | PERF_SAMPLE_ADDR | PERF_SAMPLE_CALLCHAIN;

	put_event(&file, (struct perf_event_attr){.sample_type = fields}, 256, OTHER_ID);
	return file;
}

static void assert_samples(struct buffer *file)
{
	CLEANUP(recording_freep) struct recording *recording = open_file(file);
	const struct recording_cpu *cpu = &recording->cpus[0];

	assert_int_equal(recording->damage_count, 0);
	assert_int_equal(cpu->info->cpu, 1);
	assert_int_equal(cpu->sample_count, 2);
	assert_int_equal(cpu->samples[0].origin.time, 100);
	assert_int_equal(cpu->samples[1].ip, 0x1234);
	assert_int_equal(cpu->samples[1].chain_count, 2);
	assert_int_equal(cpu->samples[1].chain[1], 0x5678);
	assert_int_equal(recording->manifest.trigger.time, 200);
	assert_string_equal(history_comm(recording->history, 7, 200, NULL), "a b\n\033[2J");
}

TEST(reads_old_and_newer_attrs_around_unknown_records)
{
	struct buffer file = start_two_layouts();

	put_samples(&file);
	assert_samples(&file);
}

TEST(lost_and_throttled_samples_are_holes)
{
	struct buffer file = start_file();
	CLEANUP(coverage_done) struct coverage coverage = {0};

	put_record(&file, PERF_RECORD_SAMPLE, WORDS(PT_ID, TASK(7), 100, 1));
	put_record(&file, PERF_RECORD_LOST, WORDS(PT_ID, 5, TASK(7), 300, 1, PT_ID));
	put_record(&file, PERF_RECORD_THROTTLE, WORDS(400, PT_ID, 0, TASK(7), 400, 1, PT_ID));
	put_record(&file, PERF_RECORD_UNTHROTTLE, WORDS(450, PT_ID, 0, TASK(7), 450, 1, PT_ID));
	put_record(&file, PERF_RECORD_SAMPLE, WORDS(PT_ID, TASK(7), 500, 1));

	CLEANUP(recording_freep) struct recording *recording = open_file(&file);
	const struct query query = query_all(recording);

	coverage_take(&query, ALL_TIME, KNOWLEDGE_BIT(KNOWLEDGE_SAMPLES), &coverage);
	assert_false(coverage_is_whole(&coverage));
	assert_int_equal(coverage.holes[0].hole.cause, HOLE_LOST);
	assert_memory_equal(&coverage.holes[0].hole.span, (&(struct time_span){101, 300}),
			    sizeof(struct time_span));
	assert_int_equal(coverage.holes[1].hole.cause, HOLE_THROTTLED);
	assert_int_equal(coverage.holes[1].hole.span.from, 400);
}

static void put_compressed(struct buffer *file, uint32_t type, const struct buffer *records, size_t step)
{
	uint8_t packed[60000];
	size_t size = ZSTD_compress(packed, sizeof(packed), records->data, records->size, 1);

	assert_false(ZSTD_isError(size));
	for (size_t at = 0; at < size; at += step) {
		CLEANUP(buffer_done) struct buffer body = {0};

		if (type == TOOL_RECORD_COMPRESSED2)
			put(&body, WORDS(MIN(step, size - at)));
		put(&body, packed + at, MIN(step, size - at));
		if (type == TOOL_RECORD_COMPRESSED2)
			put(&body, NULL, 8 - body.size % 8);
		put_record(file, type, body.data, body.size);
	}
}

TEST(reads_records_that_span_compressed_ones)
{
	static const uint32_t types[] = {TOOL_RECORD_COMPRESSED, TOOL_RECORD_COMPRESSED2};
	CLEANUP(buffer_done) struct buffer records = {0};

	/* More than is inflated at once, so that a record lies across the cut. */
	for (int i = 0; i < 20000; i++)
		put_record(&records, 999, WORDS(1, 2));
	put_samples(&records);
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		struct buffer file = start_two_layouts();

		put_compressed(&file, types[i], &records, 13);
		assert_samples(&file);
	}
}

TEST(refuses_records_that_inflate_past_the_limit)
{
	CLEANUP(buffer_done) struct buffer records = {0};
	CLEANUP(buffer_done) struct buffer file = start_file();
	struct recording *recording;
	struct error error;

	while (records.size < 2 * PERF_INFLATION_SLACK)
		put_record(&records, 999, NULL, 32760);
	put_compressed(&file, TOOL_RECORD_COMPRESSED, &records, 4096);
	assert_int_equal(try_open(&file, file.size, &recording, &error), -EFBIG);
	assert_non_null(strstr(error.text, "past the limit of 1000 times their size"));
}

TEST(gives_what_is_intact_of_a_file_cut_inside_a_record)
{
	CLEANUP(buffer_done) struct buffer file = start_two_layouts();
	struct error error;

	put_samples(&file);
	for (size_t missing = 1; missing < 80; missing++) {
		CLEANUP(recording_freep) struct recording *recording = NULL;

		assert_int_equal(try_open(&file, file.size - missing, &recording, &error), 0);
		assert_int_equal(recording->cpus[0].sample_count, 1);
		assert_int_equal(recording->damage_count, 1);
		assert_non_null(strstr(recording->damage[0], "the file is cut off at byte"));
	}
}

/* `1: jne 1b; jmp 1b` */
static void write_kcore(const char *kallsyms)
{
	const struct {
		Elf64_Ehdr header;
		Elf64_Phdr segment;
		uint8_t code[8];
	} kcore = {
		{.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64}, .e_phoff = sizeof(Elf64_Ehdr), .e_phnum = 1},
		{.p_type = PT_LOAD, .p_offset = sizeof(kcore) - 8, .p_vaddr = TEXT_START, .p_filesz = 4},
		{0x75, 0xfe, 0xeb, 0xfc},
	};

	mkdir("kcore_dir", 0700);
	scratch_write("kcore_dir/kcore", &kcore, sizeof(kcore));
	scratch_write("kcore_dir/kallsyms", kallsyms, strlen(kallsyms));
}

/*
 * Segments of one size. In each the jne is taken TAKEN times and then not, so the jmp after it is seen only
 * by a decoder that goes on to the next segment.
 */
struct traced {
	struct fixture fixture;
	size_t segment;
	struct buffer file;
};

static void start_traced(struct traced *t, bool snapshots)
{
	fixture_init(&t->fixture);
	for (uint64_t i = 1; i <= SEGMENTS; i++) {
		put_sync(&t->fixture, 1000 * i, TEXT_START);
		put_tnt(&t->fixture, "TTT");
		put_tnt(&t->fixture, "TTN");
	}
	t->segment = t->fixture.size / SEGMENTS;
	write_kcore("ffffffff81000000 T _text\n");
	t->file = start_file();
	put_record(&t->file, TOOL_RECORD_AUXTRACE_INFO,
		   WORDS(1, PT_TYPE, 0, 1, 0, 1, TSC_BIT, 0, 0, snapshots, 1));
	put_named(&t->file, PERF_RECORD_MMAP, WORDS(UINT32_MAX, TEXT_START, 4, TEXT_START),
		  "[kernel.kallsyms]_text");
}

static void put_piece(struct traced *t, uint64_t offset, size_t from, size_t until)
{
	size_t size = until - from;

	put_record(&t->file, TOOL_RECORD_AUXTRACE,
		   WORDS(align_up(size, 8), offset, 9000, (uint64_t)UINT32_MAX << 32, 0));
	put(&t->file, t->fixture.trace + from, size);
	if (size % 8)
		put(&t->file, NULL, 8 - size % 8);
}

static uint64_t decode_all(struct recording *recording, enum flow_decoder decoder, size_t gaps)
{
	CLEANUP(flow_freep) struct flow *flow = NULL;
	struct flow_batch batch;

	assert_int_equal(flow_open(recording, &(struct flow_options){.decoder = decoder}, &flow, NULL), 0);
	while (flow_next(flow, 0, &batch) > 0) {
		for (size_t i = 0; i < batch.count; i++) {
			if (batch.events[i].kind != FLOW_GAP)
				continue;
			assert_int_equal(batch.events[i].gap.cause, GAP_LOST_TRACE);
			gaps--;
		}
	}
	assert_int_equal(gaps, 0);
	return flow_totals(flow, 0)->branches;
}

static void assert_decodes(struct traced *t, size_t branches, size_t gaps)
{
	CLEANUP(recording_freep) struct recording *recording = open_file(&t->file);

	assert_int_equal(recording->damage_count, 0);
	assert_int_equal(decode_all(recording, DECODER_NATIVE, gaps), branches);
	/* libipt runs on to the next conditional branch where a trace ends. */
	assert_in_range(decode_all(recording, DECODER_LIBIPT, gaps), branches, branches + gaps + 1);
	fixture_done(&t->fixture);
}

static size_t branches_in(size_t joined_segments)
{
	return joined_segments * (TAKEN + 1) - 1;
}

TEST(joins_a_streamed_trace_wherever_it_was_cut)
{
	for (size_t cut = 1; cut < 100; cut++) {
		struct traced t;

		start_traced(&t, false);
		put_piece(&t, 0, 0, cut);
		put_piece(&t, cut, cut, t.fixture.size);
		assert_decodes(&t, branches_in(SEGMENTS), 0);
	}
}

TEST(breaks_a_streamed_trace_where_the_ring_was_full)
{
	struct traced t;

	start_traced(&t, false);
	put_named(&t.file, PERF_RECORD_AUX, WORDS(0, 3 * t.segment, PERF_AUX_FLAG_TRUNCATED), NULL);
	put_named(&t.file, PERF_RECORD_AUX, WORDS(3 * t.segment, 5 * t.segment, PERF_AUX_FLAG_TRUNCATED),
		  NULL);
	put_piece(&t, 0, 0, t.fixture.size);
	assert_decodes(&t, branches_in(3) + branches_in(5), 2);
}

TEST(breaks_a_streamed_trace_where_a_piece_is_missing)
{
	struct traced t;

	start_traced(&t, false);
	put_piece(&t, 0, 0, 2 * t.segment);
	put_piece(&t, 4 * t.segment - 5, 4 * t.segment - 5, t.fixture.size);
	assert_decodes(&t, branches_in(2) + branches_in(4), 1);
}

TEST(decodes_overlapping_snapshots_once)
{
	for (size_t start = 0; start < 100; start += 3) {
		struct traced t;

		start_traced(&t, true);
		put_piece(&t, 0, 0, 5 * t.segment - 1);
		put_piece(&t, 4096, start, 6 * t.segment);
		put_piece(&t, 4096, start, 6 * t.segment);
		put_piece(&t, 512, 3 * t.segment + start / 2, t.fixture.size);
		assert_decodes(&t, branches_in(SEGMENTS), 0);
	}
}

TEST(goes_by_time_where_snapshots_overlap_but_differ)
{
	struct traced t;

	start_traced(&t, true);
	put_piece(&t, 0, 0, 5 * t.segment);
	t.fixture.trace[t.segment + 1] ^= 0xff;
	put_piece(&t, 4096, t.segment, t.fixture.size);
	assert_decodes(&t, branches_in(5) + branches_in(3), 1);
}

TEST(joins_snapshots_by_their_offsets_only_in_the_first_lap)
{
	for (int lapped = 0; lapped < 2; lapped++) {
		struct traced t;

		start_traced(&t, true);
		put_named(&t.file, PERF_RECORD_AUX,
			  WORDS(0, lapped ? 5 * t.segment : 4096, PERF_AUX_FLAG_OVERWRITE), NULL);
		put_piece(&t, 0, 0, 3 * t.segment);
		put_piece(&t, 3 * t.segment, 3 * t.segment, t.fixture.size);
		assert_decodes(&t, lapped ? branches_in(3) + branches_in(5) : branches_in(SEGMENTS), lapped);
	}
}

TEST(ignores_the_kcore_of_another_boot)
{
	struct traced t;
	struct region region;

	start_traced(&t, false);
	write_kcore("ffffffff82000000 T _text\n");
	put_piece(&t, 0, 0, t.fixture.size);

	CLEANUP(recording_freep) struct recording *recording = open_file(&t.file);

	history_find(recording->history, KERNEL_PID, TEXT_START, 1000, &region);
	assert_null(region.mapping->code);
	assert_int_equal(recording->manifest.warning_count, 1);
	assert_non_null(strstr(recording->manifest.warnings[0], "not those of the recorded boot"));
	fixture_done(&t.fixture);
}

static struct recording *open_with_programs(struct buffer *file)
{
	struct recording *recording;

	scratch_write("data", file->data, file->size);
	buffer_done(file);
	assert_int_equal(
		recording_open_with("data", &(struct recording_options){.symfs = "."}, &recording, NULL), 0);
	return recording;
}

TEST(uses_neither_of_two_objects_that_were_at_one_address_at_unknown_times)
{
	assert_int_equal(symlink("/proc/self/exe", "program"), 0);
	for (int dated = 0; dated < 2; dated++) {
		struct buffer file = start_with((struct perf_event_attr){
			.sample_type =
				dated ? ORIGIN : (ORIGIN & ~PERF_SAMPLE_TIME) | PERF_SAMPLE_STREAM_ID});
		struct region region;

		put_named(&file, PERF_RECORD_MMAP, WORDS(TASK(7), 0x1000, 0x2000, 0), "/program");
		put_named(&file, PERF_RECORD_MMAP, WORDS(TASK(7), 0x2000, 0x1000, 0x1000), "/program");
		put_named(&file, PERF_RECORD_MMAP, WORDS(TASK(7), 0x9000, 0x1000, 0), "/other");
		put_named(&file, PERF_RECORD_MMAP, WORDS(TASK(7), 0x9000, 0x1000, 0), "/program");

		CLEANUP(recording_freep) struct recording *recording = open_with_programs(&file);

		history_find(recording->history, 7, 0x2000, 1, &region);
		assert_non_null(region.mapping->code);
		history_find(recording->history, 7, 0x9000, 1, &region);
		assert_int_equal(region.mapping->code != NULL, dated);
	}
}

#define RANDOM 0x7f1234000000
#define NOT_RANDOM 0x7ffff7000000

enum { FIXED = 0x400000, LIBC = 0x1000, PLUGIN = 0x2000, LATER = 0x3000 };

/* By way of a descriptor, since qemu-user redirects the paths that are opened, but not those in links. */
static void link_opened(const char *path, const char *link)
{
	CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
	char name[32], target[PATH_MAX] = "";

	snprintf(name, sizeof(name), "/proc/self/fd/%d", fd);
	assert_true(readlink(name, target, sizeof(target) - 1) > 0);
	assert_int_equal(symlink(target, link), 0);
}

static void link_programs(void)
{
	Dl_info libc;

	assert_true(dladdr(gnu_get_libc_version(), &libc));
	link_opened("/proc/self/exe", "program");
	link_opened(libc.dli_fname, "libc");
}

static struct buffer start_lossy(void)
{
	struct buffer file = start_with((struct perf_event_attr){.sample_type = ORIGIN, .mmap = 1});

	put_event(&file, (struct perf_event_attr){.sample_type = ORIGIN | PERF_SAMPLE_IP},
		  PERF_ATTR_SIZE_VER0, OTHER_ID);
	return file;
}

static void put_process(struct buffer *file, uint32_t pid, uint64_t base)
{
	put_named(file, PERF_RECORD_COMM, WORDS(TASK(pid)), "old");
	put_named(file, PERF_RECORD_MMAP, WORDS(TASK(pid), FIXED, 0x1000, 0), "/program");
	put_named(file, PERF_RECORD_MMAP, WORDS(TASK(pid), base + LIBC, 0x1000, 0), "/libc");
	put_named(file, PERF_RECORD_MMAP, WORDS(TASK(pid), base + PLUGIN, 0x1000, 0), "/plugin");
}

static void put_sample(struct buffer *file, uint64_t task, uint64_t time, uint64_t address)
{
	put_record(file, PERF_RECORD_SAMPLE, WORDS(OTHER_ID, address, task, time, 1));
}

/* From 101 to 300. */
static void put_loss(struct buffer *file)
{
	put_sample(file, TASK(7), 100, FIXED);
	put_record(file, PERF_RECORD_LOST, WORDS(PT_ID, 5, TASK(7), 300, 1, PT_ID));
}

/* Its name, and what it has at each address. */
static void assert_process(const struct recording *recording, int32_t pid, uint64_t base, uint64_t time,
			   const char *expected)
{
	const uint64_t addresses[] = {FIXED, base + LIBC, base + PLUGIN};
	char text[256], *at = stpcpy(text, history_comm(recording->history, pid, time, NULL) ?: "?");
	struct region region;

	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
		history_find(recording->history, pid, addresses[i], time, &region);
		at += sprintf(at, " %s", region.mapping ? region.mapping->map->name : "-");
	}
	assert_string_equal(text, expected);
}

TEST(after_lost_records_only_what_cannot_have_been_replaced_is_named)
{
	struct buffer file = start_lossy();
	struct region region;

	link_programs();
	for (uint32_t pid = 7; pid <= 10; pid++)
		put_process(&file, pid, pid < 9 ? RANDOM : NOT_RANDOM);
	put_named(&file, PERF_RECORD_COMM, WORDS(11ULL << 32 | 10), "thread");
	put_record(&file, PERF_RECORD_FORK,
		   WORDS(7ULL << 32 | 12, 7ULL << 32 | 12, 50, TASK(7), 50, 1, PT_ID));
	put_loss(&file);
	put_record(&file, PERF_RECORD_MMAP,
		   WORDS(TASK(8), RANDOM + LATER, 0x1000, 0, 'x', TASK(8), 350, 1, PT_ID));
	put_sample(&file, TASK(7), 400, RANDOM + LIBC);
	put_sample(&file, TASK(8), 410, FIXED);
	put_sample(&file, TASK(8), 420, RANDOM + LATER);
	put_sample(&file, TASK(9), 430, NOT_RANDOM + LIBC);
	put_sample(&file, 11ULL << 32 | 10, 440, FIXED);

	CLEANUP(recording_freep) struct recording *recording = open_with_programs(&file);

	assert_process(recording, 8, RANDOM, 100, "old /program /libc /plugin");
	/* An old random address, or an old thread, shows that there was no exec. */
	assert_process(recording, 7, RANDOM, 500, "old /program /libc [lost-records]");
	assert_process(recording, 10, NOT_RANDOM, 500, "old /program /libc [lost-records]");
	assert_process(recording, 8, RANDOM, 101, "? [lost-records] /libc [lost-records]");
	assert_process(recording, 12, RANDOM, 500, "? [lost-records] /libc [lost-records]");
	assert_process(recording, 9, NOT_RANDOM, 500, "? [lost-records] [lost-records] [lost-records]");
	history_find(recording->history, 8, RANDOM + LATER, 500, &region);
	assert_string_equal(region.mapping->map->name, "x");
}

TEST(a_loss_that_perf_has_counted_as_samples_costs_no_name)
{
	static const struct {
		uint64_t samples, others;
		const char *expected;
	} cases[] = {{5, 0, "old /program - /plugin"},
		     {4, 0, "? [lost-records] - [lost-records]"},
		     {4, 1, "? [lost-records] - [lost-records]"}};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct buffer file = start_lossy();

		put_named(&file, PERF_RECORD_COMM, WORDS(TASK(7)), "old");
		put_named(&file, PERF_RECORD_MMAP, WORDS(TASK(7), FIXED, 0x1000, 0), "/program");
		put_named(&file, PERF_RECORD_MMAP, WORDS(TASK(7), RANDOM + PLUGIN, 0x1000, 0), "/plugin");
		put_loss(&file);
		put_record(&file, PERF_RECORD_LOST_SAMPLES, WORDS(cases[i].samples, 0, 0, 0, OTHER_ID));
		put_record(&file, PERF_RECORD_LOST_SAMPLES, WORDS(cases[i].others, 0, 0, 0, PT_ID));

		CLEANUP(recording_freep) struct recording *recording = open_file(&file);

		assert_process(recording, 7, RANDOM, 300, cases[i].expected);
	}
}

TEST(a_loss_among_too_many_inherited_mappings_costs_all_later_names)
{
	struct buffer file = start_lossy();

	put_process(&file, 7, RANDOM);
	for (uint64_t i = 0; i < 600; i++) {
		put_named(&file, PERF_RECORD_MMAP, WORDS(TASK(7), RANDOM + LATER * (i + 1), 0x1000, 0),
			  "//anon");
		put_record(&file, PERF_RECORD_FORK,
			   WORDS(7ULL << 32 | (20 + i), 7ULL << 32 | (20 + i), 50, TASK(7), 50, 1, PT_ID));
	}
	put_loss(&file);

	CLEANUP(recording_freep) struct recording *recording = open_file(&file);

	assert_process(recording, 20, RANDOM, 100, "old /program /libc /plugin");
	assert_process(recording, 20, RANDOM, 300, "? - - -");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(reads_old_and_newer_attrs_around_unknown_records),
		SCRATCH_TEST(lost_and_throttled_samples_are_holes),
		SCRATCH_TEST(reads_records_that_span_compressed_ones),
		SCRATCH_TEST(refuses_records_that_inflate_past_the_limit),
		SCRATCH_TEST(gives_what_is_intact_of_a_file_cut_inside_a_record),
		SCRATCH_TEST(joins_a_streamed_trace_wherever_it_was_cut),
		SCRATCH_TEST(breaks_a_streamed_trace_where_the_ring_was_full),
		SCRATCH_TEST(breaks_a_streamed_trace_where_a_piece_is_missing),
		SCRATCH_TEST(decodes_overlapping_snapshots_once),
		SCRATCH_TEST(goes_by_time_where_snapshots_overlap_but_differ),
		SCRATCH_TEST(joins_snapshots_by_their_offsets_only_in_the_first_lap),
		SCRATCH_TEST(ignores_the_kcore_of_another_boot),
		SCRATCH_TEST(uses_neither_of_two_objects_that_were_at_one_address_at_unknown_times),
		SCRATCH_TEST(after_lost_records_only_what_cannot_have_been_replaced_is_named),
		SCRATCH_TEST(a_loss_that_perf_has_counted_as_samples_costs_no_name),
		SCRATCH_TEST(a_loss_among_too_many_inherited_mappings_costs_all_later_names),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
