#include "tests/unit/test.h"

#include <sys/statvfs.h>

#include "lib/analysis/calls/tree-lines.h"

enum { THREADS = 3, LINES_MAX = 20000 };

static struct tree_line random_line(uint64_t *seed)
{
	static const struct function functions[4];
	bool plain = random_below(seed, 4);

	return (struct tree_line){.start = random_next(seed),
				  .duration = random_next(seed) >> (plain ? 32 : 20),
				  .function = &functions[random_below(seed, ARRAY_SIZE(functions))],
				  .off_cpu = plain ? 0 : random_below(seed, 2),
				  .depth = (uint32_t)random_below(seed, 70000),
				  .cpu = (int16_t)(random_below(seed, 5000) - 1),
				  .flags = (uint8_t)random_below(seed, 16)};
}

/* As most are, and around each limit of what is kept in few bytes. */
static struct tree_line usual_line(uint64_t *seed)
{
	static const struct function functions[] = {
		{.index = 0}, {.index = 1}, {.index = 900}, {.index = 1 << 24}};
	struct tree_line line = random_line(seed);

	line.start = random_below(seed, 50) ? line.start >> (15 + random_below(seed, 30)) : 0;
	line.duration = random_next(seed) >> 39;
	line.function = &functions[random_below(seed, ARRAY_SIZE(functions))];
	return line;
}

static void assert_lines(struct tree_lines *lines, const struct tree_line *expected)
{
	struct tree_piece piece = {0};
	struct tree_line line;

	for (size_t i = 0, first = 0; i < lines->count; i++) {
		if (i == first + piece.count) {
			first = i;
			tree_piece_done(&piece);
			assert_int_equal(tree_lines_take(lines, &piece, NULL), 0);
		}
		tree_piece_get(&piece, i - first, &line);
		assert_true(line.start == expected[i].start && line.duration == expected[i].duration &&
			    line.function == expected[i].function && line.off_cpu == expected[i].off_cpu &&
			    line.depth == expected[i].depth && line.cpu == expected[i].cpu &&
			    line.flags == expected[i].flags);
	}
	tree_piece_done(&piece);
}

static void set_cut_and_spill(struct tree_line (*make_line)(uint64_t *seed))
{
	static struct tree_line model[THREADS][LINES_MAX];
	CLEANUP(tree_store_done) struct tree_store store = {.fd = -1};
	struct tree_lines threads[THREADS] = {{.store = &store}, {.store = &store}, {.store = &store}};
	uint64_t seed = 1;

	for (int round = 0; round < THREADS * LINES_MAX * 3 / 4; round++) {
		size_t thread = random_below(&seed, THREADS);
		struct tree_lines *lines = &threads[thread];
		size_t index =
			random_below(&seed, 100) ? lines->count : random_below(&seed, lines->count + 1);

		if (index == lines->count)
			assert_int_equal(tree_lines_reserve(lines, NULL), 0);
		model[thread][index] = make_line(&seed);
		assert_int_equal(tree_lines_set(lines, index, &model[thread][index], NULL), 0);
		if (!random_below(&seed, 4000))
			tree_lines_cut(lines, saturating_sub(lines->count, random_below(&seed, 2500)));
		if (!random_below(&seed, 500))
			assert_int_equal(tree_lines_spill(lines, NULL), 0);
	}
	for (size_t thread = 0; thread < THREADS; thread++)
		assert_int_equal(tree_lines_spill(&threads[thread], NULL), 0);
	assert_int_equal(store.memory, 0);
	for (size_t thread = 0; thread < THREADS; thread++) {
		assert_true(threads[thread].count > 5000);
		assert_lines(&threads[thread], model[thread]);
		tree_lines_done(&threads[thread]);
	}
	assert_int_equal(store.memory, 0);
}

TEST(lines_come_back_as_they_were_last_set_through_cuts_and_spills)
{
	set_cut_and_spill(random_line);
	set_cut_and_spill(usual_line);
}

TEST(a_folder_that_cannot_take_them_is_named)
{
	CLEANUP(tree_store_done) struct tree_store store = {.fd = -1};
	CLEANUP(tree_lines_done) struct tree_lines lines = {.store = &store};
	struct error error;

	setenv("TMPDIR", "/proc/none", true);
	assert_int_equal(tree_lines_reserve(&lines, NULL), 0);
	assert_int_equal(tree_lines_spill(&lines, &error), -ENOENT);
	assert_non_null(strstr(error.text, "in /proc/none, which TMPDIR can change: No such file"));
}

static uint64_t free_space = GIB;

/* Takes the place of the C library's. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int fstatvfs(int fd UNUSED, struct statvfs *disk)
{
	*disk = (struct statvfs){.f_frsize = 1, .f_blocks = 10 * GIB, .f_bavail = free_space};
	return 0;
}

TEST(they_do_not_fill_the_disk)
{
	CLEANUP(tree_store_done) struct tree_store store = {.fd = -1};
	CLEANUP(tree_lines_done) struct tree_lines lines = {.store = &store};

	unsetenv("TMPDIR");
	free_space = 60 * MIB;
	assert_int_equal(tree_lines_reserve(&lines, NULL), 0);
	assert_int_equal(tree_lines_spill(&lines, NULL), -ENOSPC);
	assert_int_equal(store.file_size, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lines_come_back_as_they_were_last_set_through_cuts_and_spills),
		cmocka_unit_test(a_folder_that_cannot_take_them_is_named),
		cmocka_unit_test(they_do_not_fill_the_disk),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
