#include "tests/unit/test.h"

#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "common/base/io.h"
#include "common/format/archive/format.h"

static const struct {
	const char *name;
	size_t size;
} members[] = {{"manifest.json", 100},
	       {"empty", 0},
	       {"cpu0/trace", 2 * ARCHIVE_FRAME_SIZE + 700},
	       {"code/ab", 1024}};

enum { TRACE = 2, CODE = 3, PIECES = 5 };

static uint8_t content[3 * ARCHIVE_FRAME_SIZE];

/* Differs in every frame, and compresses so well that a test can damage every byte of the file. */
static int make_content(void **state UNUSED)
{
	uint64_t seed = 1;

	for (size_t i = 0; i < sizeof(content); i += 20011)
		content[i] = 1 + random_below(&seed, 255);
	return 0;
}

static int make_archive(void)
{
	CLEANUP(archive_writer_freep) struct archive_writer *writer = NULL;
	CLEANUP(buffer_done) struct buffer frames = {0};
	int fd = memfd_create("archive", 0);

	assert_int_equal(archive_writer_new(fd, 1700000000, &writer), 0);
	for (size_t i = 0; i < CODE; i++)
		assert_int_equal(archive_add(writer, members[i].name, content, members[i].size), 0);
	assert_int_equal(archive_compress(content, members[CODE].size - 1, 3, &frames), 0);
	assert_int_equal(archive_add_frames(writer, "cut", frames.data, frames.size - 1), -EBADMSG);
	assert_int_equal(archive_add(writer, "../escape", content, 1), -EINVAL);
	assert_int_equal(archive_add(writer, "huge", content, ARCHIVE_MEMBER_MAX + 1), -EFBIG);
	assert_int_equal(archive_add_frames(writer, members[CODE].name, frames.data, frames.size), 0);
	assert_int_equal(archive_finish(writer), 0);
	assert_int_equal(archive_written(writer), lseek(fd, 0, SEEK_END));
	return fd;
}

/* Counts the frames of data that load, each of which must hold the true bytes. */
static size_t intact_pieces(struct archive *archive)
{
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		CLEANUP(blob_freep) struct blob *blob = NULL;

		if (archive_member(archive, members[i].name, &blob) == -ENOENT)
			continue;
		assert_int_equal(blob->size, members[i].size);
		for (size_t at = 0; at < blob->size; at += ARCHIVE_FRAME_SIZE) {
			size_t size = MIN(ARCHIVE_FRAME_SIZE, blob->size - at);
			int r = blob_load(blob, at, size);

			if (r == -EBADMSG)
				continue;
			assert_int_equal(r, 0);
			assert_int_equal(memcmp(blob->data + at, content + at, size), 0);
			blob_unload(blob, at, size);
			count++;
		}
	}
	return count;
}

static void expect_text(void *context UNUSED, const char *what)
{
	assert_true(strlen(what) > 10);
}

static void flip(int fd, off_t at, unsigned bit)
{
	uint8_t byte;

	assert_int_equal(pread(fd, &byte, 1, at), 1);
	byte ^= 1 << bit;
	assert_int_equal(pwrite(fd, &byte, 1, at), 1);
}

static void assert_prints(int fd, const char *script, const void *expected, size_t size)
{
	char *arguments[] = {"sh", "-c", (char *)script, NULL};
	CLEANUP(closep) int output = memfd_create("output", 0);
	CLEANUP(freep) char *printed = malloc(size + 1);
	posix_spawn_file_actions_t actions;
	int status;
	pid_t pid;

	lseek(fd, 0, SEEK_SET);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, fd, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	assert_int_equal(posix_spawnp(&pid, "sh", &actions, NULL, arguments, environ), 0);
	posix_spawn_file_actions_destroy(&actions);
	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_int_equal(status, 0);
	assert_int_equal(pread(output, printed, size + 1, 0), size);
	assert_memory_equal(printed, expected, size);
}

TEST(zstd_and_tar_accept_an_archive)
{
	static const char listing[] = "manifest.json\nempty\ncpu0/trace\ncode/ab\n";
	CLEANUP(closep) int fd = make_archive();

	assert_prints(fd, "zstd -qt", "", 0);
	assert_prints(fd, "tar -tf /dev/stdin 2>&1", listing, strlen(listing));
	assert_prints(fd, "tar -xOf /dev/stdin cpu0/trace", content, members[TRACE].size);
}

TEST(a_whole_archive_reads_back)
{
	CLEANUP(closep) int fd = make_archive();
	CLEANUP(archive_freep) struct archive *archive = NULL;

	assert_int_equal(archive_open(fd, &archive, NULL), 0);
	assert_null(archive_damage(archive));
	assert_int_equal(archive_count(archive), ARRAY_SIZE(members));
	assert_string_equal(archive_name(archive, TRACE), "cpu0/trace");
	assert_int_equal(intact_pieces(archive), PIECES);
	assert_int_equal(archive_verify(archive, expect_text, NULL), 0);

	/* A file that shrinks while it is open is only damaged. */
	assert_int_equal(ftruncate(fd, 0), 0);
	assert_int_equal(intact_pieces(archive), 0);
}

TEST(a_flipped_bit_is_noticed_and_costs_one_frame_at_most)
{
	CLEANUP(closep) int fd = make_archive();
	off_t size = lseek(fd, 0, SEEK_END);

	for (off_t at = 0; at < size; at++) {
		/* Bit 4 of a frame's fifth byte is one that zstd ignores. */
		for (unsigned bit = at < 16 ? 0 : at % 8; bit < (at < 16 ? 8 : at % 8 + 1); bit++) {
			CLEANUP(archive_freep) struct archive *archive = NULL;

			flip(fd, at, bit);
			assert_int_equal(archive_open(fd, &archive, NULL), 0);
			assert_int_equal(archive_verify(archive, expect_text, NULL), 1);
			assert_in_range(intact_pieces(archive), PIECES - 1, PIECES);
			if (archive_damage(archive))
				assert_string_equal(archive_damage(archive), "the file's index is damaged");
			flip(fd, at, bit);
		}
	}
}

TEST(a_cut_off_file_keeps_its_leading_frames)
{
	CLEANUP(closep) int fd = make_archive();
	size_t pieces = PIECES;

	for (off_t size = lseek(fd, 0, SEEK_END) - 1; size > 0; size--) {
		CLEANUP(archive_freep) struct archive *archive = NULL;
		struct error error = {0};
		size_t left = 0;

		assert_int_equal(ftruncate(fd, size), 0);
		if (archive_open(fd, &archive, &error) == 0) {
			left = intact_pieces(archive);
			assert_true(archive_verify(archive, expect_text, NULL) > 0);
		}
		assert_non_null(strstr(archive ? archive_damage(archive) : error.text, "cut off"));
		assert_true(left == pieces || left + 1 == pieces);
		pieces = left;
	}
	assert_int_equal(pieces, 0);
}

TEST(damage_without_an_index_never_misplaces_a_frame)
{
	CLEANUP(closep) int fd = make_archive();
	off_t size = lseek(fd, 0, SEEK_END) -
		     (off_t)index_size(ARRAY_SIZE(members), PIECES + ARRAY_SIZE(members) + 1);

	assert_int_equal(ftruncate(fd, size), 0);
	for (off_t at = 0; at < size; at++) {
		CLEANUP(archive_freep) struct archive *archive = NULL;

		flip(fd, at, at % 7);
		assert_int_equal(archive_open(fd, &archive, NULL), 0);
		assert_true(intact_pieces(archive) >= PIECES - data_frame_count(members[TRACE].size));
		flip(fd, at, at % 7);
	}
}

static void assert_refused(const void *bytes, size_t size, const char *reason)
{
	CLEANUP(closep) int fd = memfd_create("foreign", 0);
	struct archive *archive = NULL;
	struct error error;

	assert_int_equal(write_all(fd, bytes, size), 0);
	assert_true(archive_open(fd, &archive, &error) < 0);
	assert_string_equal(error.text, reason);
}

TEST(empty_and_foreign_files_are_named_as_such)
{
	CLEANUP(buffer_done) struct buffer frames = {0};

	assert_refused("", 0, "the file is empty");
	assert_refused(content, sizeof(content), "not a Lookback snapshot");
	assert_int_equal(archive_compress(content, sizeof(content), 1, &frames), 0);
	assert_refused(frames.data, frames.size, "a zstd file, but not a Lookback snapshot");
}

enum { LARGE_FRAMES = 256, STEP = 32 * KIB };

static void *stream(void *argument)
{
	struct blob *blob = argument;

	for (uint64_t at = 0; at < blob->size; at += STEP) {
		if (blob_load(blob, at, STEP) < 0 ||
		    memcmp(blob->data + at, content + at % ARCHIVE_FRAME_SIZE, STEP) != 0)
			return blob;
		blob_unload(blob, at, STEP);
	}
	return NULL;
}

static size_t resident_bytes(const struct blob *blob)
{
	static unsigned char pages[LARGE_FRAMES * ARCHIVE_FRAME_SIZE / 4096];
	size_t page = sysconf(_SC_PAGESIZE), total = 0;

	assert_int_equal(mincore((void *)blob->data, blob->size, pages), 0);
	for (size_t i = 0; i < blob->size / page; i++)
		total += (pages[i] & 1) * page;
	return total;
}

TEST(threads_stream_a_large_member_in_bounded_memory)
{
	CLEANUP(closep) int fd = memfd_create("large", 0);
	CLEANUP(archive_writer_freep) struct archive_writer *writer = NULL;
	CLEANUP(archive_freep) struct archive *archive = NULL;
	CLEANUP(blob_freep) struct blob *blob = NULL;
	CLEANUP(buffer_done) struct buffer frames = {0};
	pthread_t threads[4];
	void *failure;

	for (int i = 0; i < LARGE_FRAMES; i++)
		assert_int_equal(archive_compress(content, ARCHIVE_FRAME_SIZE, 1, &frames), 0);
	assert_int_equal(archive_writer_new(fd, 0, &writer), 0);
	assert_int_equal(archive_add_frames(writer, "large", frames.data, frames.size), 0);
	assert_int_equal(archive_finish(writer), 0);
	assert_int_equal(archive_open(fd, &archive, NULL), 0);
	assert_int_equal(archive_member(archive, "large", &blob), 0);
	assert_int_equal(resident_bytes(blob), 0);
	assert_int_equal(blob_load(blob, blob->size, 1), -ERANGE);

	assert_int_equal(blob_load(blob, 0, STEP), 0);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, stream, blob), 0);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		assert_int_equal(pthread_join(threads[i], &failure), 0);
		assert_null(failure);
	}
	assert_memory_equal(blob->data, content, STEP);
	assert_in_range(resident_bytes(blob), 1, 17 * MIB);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(zstd_and_tar_accept_an_archive),
		cmocka_unit_test(a_whole_archive_reads_back),
		cmocka_unit_test(a_flipped_bit_is_noticed_and_costs_one_frame_at_most),
		cmocka_unit_test(a_cut_off_file_keeps_its_leading_frames),
		cmocka_unit_test(damage_without_an_index_never_misplaces_a_frame),
		cmocka_unit_test(empty_and_foreign_files_are_named_as_such),
		cmocka_unit_test(threads_stream_a_large_member_in_bounded_memory),
	};

	return cmocka_run_group_tests(tests, make_content, NULL);
}
