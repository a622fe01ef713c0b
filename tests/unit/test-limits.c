/*
 * Sizes past the formats' limits are refused by what they claim. No test supplies the bytes that it claims in
 * a readable form, so a reader that went on to read them would fail in another way.
 */
#include "tests/unit/scratch.h"

#include "common/format/archive/format.h"
#include "common/format/object-format.h"
#include "lib/input/open.h"
#include "lib/model/recording.h"

#define MANIFEST_START "{\"format\": \"lookback\", \"version\": 1, \"trace_format\": \"none\", \"cpus\": ["

/* Keeps the file within the limit on inflation, which would otherwise be met first. */
static void add_ballast(struct archive_writer *writer)
{
	static uint8_t noise[2 * MIB];
	unsigned seed = 1;

	for (size_t i = 0; i < sizeof(noise); i++)
		noise[i] = (uint8_t)rand_r(&seed);
	assert_int_equal(archive_add(writer, "ballast", noise, sizeof(noise)), 0);
}

/* A snapshot with one member of this size whose frames all fail their checksums. */
static void write_with_rotten_member(const char *name, uint64_t size)
{
	CLEANUP(closep) int fd = open("file", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	CLEANUP(archive_writer_freep) struct archive_writer *writer = NULL;
	CLEANUP(buffer_done) struct buffer frame = {0}, frames = {0};
	CLEANUP(freep) void *zeros = calloc(1, ARCHIVE_FRAME_SIZE);

	assert_int_equal(archive_compress(zeros, ARCHIVE_FRAME_SIZE, 1, &frame), 0);
	frame.data[frame.size - 1] ^= 1;
	for (uint64_t i = 0; i < data_frame_count(size); i++)
		assert_int_equal(buffer_append(&frames, frame.data, frame.size), 0);

	assert_int_equal(archive_writer_new(fd, 0, &writer), 0);
	if (!streq(name, MANIFEST_MEMBER))
		assert_int_equal(archive_add(writer, MANIFEST_MEMBER, MANIFEST_START "]}",
					     strlen(MANIFEST_START "]}")),
				 0);
	assert_int_equal(archive_add_frames(writer, name, frames.data, frames.size), 0);
	add_ballast(writer);
	assert_int_equal(archive_finish(writer), 0);
}

TEST(a_manifest_past_16_mib)
{
	struct recording *recording;
	struct error error;

	write_with_rotten_member(MANIFEST_MEMBER, 16 * MIB);
	assert_int_equal(recording_open("file", &recording, &error), -EBADMSG);
	write_with_rotten_member(MANIFEST_MEMBER, 16 * MIB + 1);
	assert_int_equal(recording_open("file", &recording, &error), -EFBIG);
	assert_non_null(strstr(error.text, "manifest.json is over the limit of 16 MiB"));
}

TEST(lack_of_memory_spoils_only_the_recording_that_met_it)
{
	CLEANUP(recording_freep) struct recording *spoilt = NULL, *earlier = NULL, *later = NULL;

	write_with_rotten_member(JOURNAL_MEMBER, 1);
	assert_int_equal(recording_open("file", &earlier, NULL), 0);
	assert_int_equal(recording_open("file", &spoilt, NULL), 0);
	errno = ENOMEM;
	shortage_note(&spoilt->shortage);
	shortage_note(&earlier->shortage);
	assert_int_equal(recording_open("file", &later, NULL), 0);
	assert_int_equal(recording_check(spoilt, NULL), -ENOMEM);
	assert_int_equal(recording_check(earlier, NULL), 0);
	assert_int_equal(recording_check(later, NULL), 0);
}

static void assert_journal_is(uint64_t size, const char *expected)
{
	CLEANUP(recording_freep) struct recording *recording = NULL;

	write_with_rotten_member(JOURNAL_MEMBER, size);
	assert_int_equal(recording_open("file", &recording, NULL), 0);
	assert_int_equal(recording->damage_count, 1);
	assert_non_null(startswith(recording->damage[0], expected));
}

TEST(a_journal_past_1_gib)
{
	assert_journal_is(GIB, "journal is damaged");
	assert_journal_is(GIB + 1, "journal is over the size limit");
}

static int parse_cpus(int count, struct error *error)
{
	CLEANUP(manifest_done) struct manifest manifest = {0};
	CLEANUP(freep) char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	for (int cpu = 0; cpu < count; cpu++)
		fprintf(out, "%s{\"cpu\": %d}", cpu ? ", " : MANIFEST_START, cpu);
	fputs("]}", out);
	fclose(out);
	return manifest_parse(text, size, &manifest, error);
}

TEST(more_than_8192_cpus)
{
	struct error error;

	assert_int_equal(parse_cpus(8192, &error), 0);
	assert_true(parse_cpus(8193, &error) < 0);
	assert_non_null(strstr(error.text, "cpus"));
}

TEST(a_journal_record_past_256_kib)
{
	CLEANUP(freep) struct journal_header *journal = calloc(1, MIB);
	const struct journal_header *record;

	*journal = (struct journal_header){.type = 1000, .size = 256 * KIB};
	assert_int_equal(journal_next(journal, MIB, &(size_t){0}, &record), 1);
	journal->size += 8;
	assert_int_equal(journal_next(journal, MIB, &(size_t){0}, &record), -EBADMSG);
}

/* The blob claims this size, and holds only the first of the chunks that an image is read in. */
static int open_image(uint64_t size, uint32_t extent_count, struct error *error)
{
	CLEANUP(freep) struct object_header *header = calloc(1, ARCHIVE_FRAME_SIZE);
	struct object *object;
	struct blob *blob;

	memcpy(header->magic, OBJECT_MAGIC, sizeof(header->magic));
	header->extent_count = extent_count;
	assert_int_equal(blob_from_memory(header, size, &blob), 0);
	return object_open(blob, &object, error);
}

TEST(an_image_past_4_gib_or_a_million_extents)
{
	struct error error;

	assert_int_equal(open_image(4 * GIB + 1, 0, &error), -EFBIG);
	assert_int_equal(open_image(4 * GIB, 1048577, &error), -EBADMSG);
	assert_string_equal(error.text, "the object image has an impossible header");
}

TEST(a_member_past_4_gib)
{
	uint8_t block[ARCHIVE_BLOCK_SIZE];
	struct index_member parsed;

	tar_header_make(block, &(struct index_member){4 * GIB, "journal"}, 0, 0);
	assert_true(tar_header_parse(block, 0, &parsed));
	tar_header_make(block, &(struct index_member){4 * GIB + 1, "journal"}, 0, 0);
	assert_false(tar_header_parse(block, 0, &parsed));
}

/* The file is a hole that is large enough for such an index, of hundreds of gigabytes, to be believed. */
static void assert_index_is_not_read(uint32_t members, uint32_t frames)
{
	CLEANUP(closep) int fd = open("file", O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	struct index_trailer trailer = {.member_count = members, .frame_count = frames};
	struct archive *archive;

	memcpy(trailer.magic, INDEX_MAGIC, sizeof(trailer.magic));
	assert_int_equal(pwrite(fd, &trailer, sizeof(trailer), (off_t)index_size(members, frames)),
			 sizeof(trailer));
	assert_int_equal(archive_open(fd, &archive, NULL), -EMEDIUMTYPE);
}

TEST(an_index_of_too_many_members_or_frames)
{
	assert_index_is_not_read(UINT32_MAX, 1);
	assert_index_is_not_read(1, UINT32_MAX);
}

TEST(a_perf_data_section_past_64_mib)
{
	enum { HEADER_WORDS = 13, HEADER_SIZE = 8 * HEADER_WORDS, ATTR_SIZE = 144 };
	uint64_t header[HEADER_WORDS] = {
		0, HEADER_SIZE, ATTR_SIZE, HEADER_SIZE, 64 * MIB + ATTR_SIZE, HEADER_SIZE, 8};
	struct recording *recording;
	struct error error;

	memcpy(header, "PERFILE2", sizeof(header[0]));
	scratch_write("file", header, sizeof(header));
	assert_int_equal(truncate("file", 128 * MIB), 0);
	assert_int_equal(recording_open("file", &recording, &error), -EFBIG);
	assert_non_null(strstr(error.text, "64 MiB in a section"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(a_manifest_past_16_mib),
		SCRATCH_TEST(lack_of_memory_spoils_only_the_recording_that_met_it),
		SCRATCH_TEST(a_journal_past_1_gib),
		cmocka_unit_test(more_than_8192_cpus),
		cmocka_unit_test(a_journal_record_past_256_kib),
		cmocka_unit_test(an_image_past_4_gib_or_a_million_extents),
		cmocka_unit_test(a_member_past_4_gib),
		SCRATCH_TEST(a_perf_data_section_past_64_mib),
		SCRATCH_TEST(an_index_of_too_many_members_or_frames),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
