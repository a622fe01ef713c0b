#include <sys/stat.h>

#include "common/base/text.h"
#include "daemon/code/cache.h"
#include "daemon/code/user/file-memos.h"
#include "daemon/sys/clock.h"
#include "tests/unit/scratch.h"

/* Random bytes do not compress, so each image takes three blocks and three images fit. */
enum { IMAGE_SIZE = 8 * KIB, BUDGET = 36 * KIB };

static struct digest mapped;

static int list_mapped(void *context UNUSED, struct buffer *records)
{
	struct journal_code code =
		code_record(1, 1, &(struct code_result){.status = CODE_COPIED, .digest = mapped});

	return buffer_append(records, &code, sizeof(code));
}

static struct cache *open_cache(uint64_t max)
{
	struct cache *cache = NULL;

	assert_int_equal(
		cache_new("cache", (struct cache_limits){.max = max}, list_mapped, NULL, &cache, NULL), 0);
	return cache;
}

static int try_add(struct cache *cache, uint64_t seed, struct digest *digest)
{
	uint64_t words[IMAGE_SIZE / 8];

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = random_next(&seed);
	return cache_add_image(cache, &(struct buffer){(uint8_t *)words, sizeof(words), 0}, digest);
}

static struct digest add(struct cache *cache, uint64_t seed)
{
	struct digest digest;

	assert_int_equal(try_add(cache, seed, &digest), 0);
	return digest;
}

static const char *path_of(const struct digest *digest)
{
	static char path[128];
	char hex[2 * DIGEST_SIZE + 1];

	snprintf(path, sizeof(path), "cache/%s.zst", text_hex(hex, digest->bytes, DIGEST_SIZE));
	return path;
}

static bool on_disk(const struct digest *digest)
{
	return access(path_of(digest), F_OK) == 0;
}

TEST(the_least_recently_used_goes_first_and_what_is_mapped_last)
{
	CLEANUP(cache_freep) struct cache *cache = open_cache(BUDGET);
	struct digest oldest = add(cache, 1), used = add(cache, 2), unused = add(cache, 3);

	mapped = oldest;
	assert_true(cache_has(cache, &used));

	struct digest newest = add(cache, 4);

	assert_false(on_disk(&unused));
	assert_true(on_disk(&used));
	cache_set_limits(cache, (struct cache_limits){.max = BUDGET / 3});
	cache_trim(cache);
	assert_false(on_disk(&used) || on_disk(&newest));
	assert_true(on_disk(&oldest));
}

TEST(a_held_image_is_not_evicted)
{
	CLEANUP(cache_freep) struct cache *cache = open_cache(BUDGET / 3);
	struct digest held = add(cache, 1), other;
	uint64_t size;

	assert_int_equal(cache_hold(cache, &held, &size), 0);
	assert_int_equal(try_add(cache, 2, &other), -EFBIG);
	cache_release(cache, &held);
	add(cache, 2);
	assert_false(on_disk(&held));
}

TEST(a_restart_reuses_sound_files_and_leaves_foreign_ones)
{
	CLEANUP(cache_freep) struct cache *cache = open_cache(GIB);
	struct digest sound = add(cache, 1), cut = add(cache, 2), misnamed = add(cache, 3);
	CLEANUP(buffer_done) struct buffer frames = {0};
	struct stat status;

	assert_int_equal(stat(path_of(&sound), &status), 0);
	assert_int_equal(status.st_mode & 0777, 0600);
	assert_int_equal(read_file_at(AT_FDCWD, path_of(&sound), MIB, &frames), 0);
	cache_free(cache);
	assert_int_equal(truncate(path_of(&cut), 100), 0);
	scratch_write(path_of(&misnamed), frames.data, frames.size);
	scratch_write("cache/notes.zst", "mine", 4);

	cache = open_cache(GIB);
	assert_true(cache_has(cache, &sound));
	assert_false(cache_has(cache, &cut));
	assert_false(cache_has(cache, &misnamed));
	cache_set_limits(cache, (struct cache_limits){.max = 0});
	cache_trim(cache);
	assert_false(on_disk(&sound));
	assert_int_equal(access("cache/notes.zst", F_OK), 0);
}

TEST(a_file_damaged_in_use_is_dropped_and_can_be_added_again)
{
	CLEANUP(cache_freep) struct cache *cache = open_cache(GIB);
	struct digest digest = add(cache, 1);
	CLEANUP(closep) int fd = open(path_of(&digest), O_WRONLY | O_CLOEXEC);
	struct buffer frames = {0};
	uint64_t size;

	assert_int_equal(pwrite(fd, "damage", 6, 500), 6);
	assert_int_equal(cache_read(cache, &digest, &frames), -EBADMSG);
	assert_int_equal(cache_hold(cache, &digest, &size), -EBADMSG);
	add(cache, 1);
	assert_int_equal(cache_hold(cache, &digest, &size), 0);
}

TEST(on_a_short_disk_images_wait_in_memory)
{
	CLEANUP(cache_freep) struct cache *cache = open_cache(GIB);
	CLEANUP(buffer_done) struct buffer from_memory = {0};
	CLEANUP(buffer_done) struct buffer from_disk = {0};
	struct digest earlier = add(cache, 1);
	uint64_t size;

	cache_set_limits(cache, (struct cache_limits){GIB, 1ULL << 62});

	struct digest digest = add(cache, 2);

	cache_trim(cache);
	assert_false(on_disk(&digest) || cache_has_room(cache));
	assert_true(on_disk(&earlier));
	assert_int_equal(cache_hold(cache, &digest, &size), 0);
	assert_int_equal(cache_read(cache, &digest, &from_memory), 0);

	cache_set_limits(cache, (struct cache_limits){.max = GIB});
	cache_trim(cache);
	assert_true(on_disk(&digest));
	assert_int_equal(cache_read(cache, &digest, &from_disk), 0);
	assert_true(from_memory.size == size && from_disk.size == size);
	assert_memory_equal(from_memory.data, from_disk.data, size);
}

TEST(the_images_in_memory_are_bounded)
{
	CLEANUP(cache_freep) struct cache *cache = open_cache(GIB);
	CLEANUP(closep) int zeros = open("/dev/zero", O_RDONLY | O_CLOEXEC);
	const struct digest digests[] = {{{1}}, {{2}}, {{3}}};

	cache_set_limits(cache, (struct cache_limits){GIB, 1ULL << 62});
	assert_int_equal(cache_add_frames(cache, &digests[0], zeros, CACHE_MEMORY_MAX / 2), 0);
	assert_int_equal(cache_add_frames(cache, &digests[1], zeros, CACHE_MEMORY_MAX), -ENOSPC);
	assert_true(cache_has(cache, &digests[0]));
	assert_int_equal(cache_add_frames(cache, &digests[2], zeros, CACHE_MEMORY_MAX / 2), 0);
	assert_false(cache_has(cache, &digests[0]));
}

TEST(idle_images_give_way_to_snapshots_if_that_is_enough)
{
	CLEANUP(cache_freep) struct cache *cache = open_cache(GIB);
	struct digest first = add(cache, 1), idle = add(cache, 2);
	struct stat folder;

	mapped = first;
	assert_int_equal(stat("cache", &folder), 0);
	assert_int_equal(cache_reclaim(cache, folder.st_dev + 1, 0, GIB), 0);
	assert_int_equal(cache_reclaim(cache, folder.st_dev, BUDGET / 3 + 1, GIB), 0);
	assert_int_equal(cache_reclaim(cache, folder.st_dev, 1, GIB), BUDGET / 3);
	assert_true(on_disk(&mapped) && !on_disk(&idle));
}

static struct file_memo memo_of(uint64_t inode, enum code_status status, bool settled)
{
	return (struct file_memo){{0, inode, 3, 4}, {status, {{5, 6}}, 0}, settled, 7, 8};
}

/* A memo comes back whole or not at all. */
static bool is_remembered_after_restart(const struct file_memo *memo)
{
	CLEANUP(file_memos_freep) struct file_memos *memos = NULL;

	assert_int_equal(file_memos_new(".", &memos), 0);

	struct file_memo found = file_memos_get(memos, &memo->stamp);

	assert_memory_equal(&found, found.settled ? memo : &(struct file_memo){0}, sizeof(found));
	return found.settled;
}

TEST(memos_of_settled_copies_outlive_a_restart)
{
	CLEANUP(file_memos_freep) struct file_memos *memos = NULL;
	const struct file_memo all[] = {memo_of(1, CODE_COPIED, true), memo_of(2, CODE_COPIED, false),
					memo_of(3, CODE_UNREADABLE, true)};

	assert_int_equal(file_memos_new(".", &memos), 0);
	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		file_memos_put(memos, &all[i], true);
	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		assert_int_equal(is_remembered_after_restart(&all[i]), i == 0);
}

TEST(a_memo_that_is_cut_off_or_damaged_anywhere_is_unknown)
{
	CLEANUP(file_memos_freep) struct file_memos *memos = NULL;
	CLEANUP(buffer_done) struct buffer saved = {0};
	const struct file_memo memo = memo_of(0, CODE_COPIED, true);

	assert_int_equal(file_memos_new(".", &memos), 0);
	file_memos_put(memos, &memo, true);
	assert_true(is_remembered_after_restart(&memo));
	assert_int_equal(read_file_at(AT_FDCWD, FILE_MEMOS_NAME, MIB, &saved), 0);
	for (size_t i = 0; i < saved.size; i++) {
		saved.data[i] ^= 1;
		scratch_write(FILE_MEMOS_NAME, saved.data, saved.size);
		assert_false(is_remembered_after_restart(&memo));
		saved.data[i] ^= 1;
	}
	scratch_write(FILE_MEMOS_NAME, saved.data, sizeof(memo));
	assert_false(is_remembered_after_restart(&memo));
}

TEST(memos_serve_this_run_even_if_they_cannot_be_saved)
{
	CLEANUP(file_memos_freep) struct file_memos *memos = NULL;
	const struct file_memo memo = memo_of(1, CODE_COPIED, true);

	assert_int_equal(file_memos_new("missing", &memos), 0);
	file_memos_put(memos, &memo, true);
	assert_true(file_memos_get(memos, &memo.stamp).settled);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(the_least_recently_used_goes_first_and_what_is_mapped_last),
		SCRATCH_TEST(a_held_image_is_not_evicted),
		SCRATCH_TEST(a_restart_reuses_sound_files_and_leaves_foreign_ones),
		SCRATCH_TEST(a_file_damaged_in_use_is_dropped_and_can_be_added_again),
		SCRATCH_TEST(on_a_short_disk_images_wait_in_memory),
		SCRATCH_TEST(the_images_in_memory_are_bounded),
		SCRATCH_TEST(idle_images_give_way_to_snapshots_if_that_is_enough),
		SCRATCH_TEST(memos_of_settled_copies_outlive_a_restart),
		SCRATCH_TEST(a_memo_that_is_cut_off_or_damaged_anywhere_is_unknown),
		SCRATCH_TEST(memos_serve_this_run_even_if_they_cannot_be_saved),
	};

	perf_clock_init();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
