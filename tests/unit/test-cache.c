#include <sys/stat.h>

#include "common/text.h"
#include "daemon/clock.h"
#include "daemon/code/cache.h"
#include "tests/unit/scratch.h"

/* Random bytes do not compress, so each image takes three blocks and three images fit. */
enum { IMAGE_SIZE = 8 * KIB, BUDGET = 36 * KIB };

static struct digest mapped;

static int list_mapped(void *context UNUSED, struct buffer *records)
{
	struct journal_code code = code_record(1, 1, &(struct code_result){CODE_COPIED, mapped});

	return buffer_append(records, &code, sizeof(code));
}

static struct cache *open_cache(uint64_t max)
{
	struct cache *cache = NULL;

	assert_int_equal(cache_new("cache", max, list_mapped, NULL, &cache, NULL), 0);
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
	cache_set_max(cache, BUDGET / 3);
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
	assert_int_equal(cache_read(cache, &sound, &frames), 0);
	cache_free(cache);
	assert_int_equal(truncate(path_of(&cut), 100), 0);
	scratch_write(path_of(&misnamed), frames.data, frames.size);
	scratch_write("cache/notes.zst", "mine", 4);

	cache = open_cache(GIB);
	assert_true(cache_has(cache, &sound));
	assert_false(cache_has(cache, &cut));
	assert_false(cache_has(cache, &misnamed));
	cache_set_max(cache, 0);
	cache_trim(cache);
	assert_false(on_disk(&sound));
	assert_int_equal(access("cache/notes.zst", F_OK), 0);
}

TEST(a_file_damaged_in_use_is_dropped_and_can_be_added_again)
{
	CLEANUP(cache_freep) struct cache *cache = open_cache(GIB);
	struct digest digest = add(cache, 1);
	CLEANUP(closep) int fd = open(path_of(&digest), O_WRONLY | O_CLOEXEC);
	uint64_t size;

	assert_int_equal(pwrite(fd, "damage", 6, 500), 6);
	assert_int_equal(cache_hold(cache, &digest, &size), -EBADMSG);
	add(cache, 1);
	assert_int_equal(cache_hold(cache, &digest, &size), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(the_least_recently_used_goes_first_and_what_is_mapped_last),
		SCRATCH_TEST(a_held_image_is_not_evicted),
		SCRATCH_TEST(a_restart_reuses_sound_files_and_leaves_foreign_ones),
		SCRATCH_TEST(a_file_damaged_in_use_is_dropped_and_can_be_added_again),
	};

	perf_clock_init();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
