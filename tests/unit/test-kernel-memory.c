/* The kernel's lists, as they may be found in a running kernel and in a crashed one. */
#include "common/elf/kernel-memory.h"
#include "tests/unit/test.h"

#define BASE 0xffff888000000000
#define NODE(index) (BASE + (index) * sizeof(*symbols) + offsetof(struct symbol, next))
#define MEMBER(name)                                                                                         \
	{                                                                                                    \
		offsetof(struct symbol, name), sizeof(symbols->name)                                         \
	}

/* The first is only the head. */
static struct symbol {
	uint64_t start, end;
	char name[8];
	uint64_t next, prev;
} symbols[3];

static char seen[64];

static int link_symbols(void **state UNUSED)
{
	symbols[0] = (struct symbol){.next = NODE(1), .prev = NODE(2)};
	symbols[1] = (struct symbol){0x100, 0x140, "first", NODE(2), NODE(0)};
	symbols[2] =
		(struct symbol){0x200, 0x280, {'n', 'o', ' ', 'e', 'n', 'd', '.', '.'}, NODE(0), NODE(1)};
	return 0;
}

static int read_symbols(void *source UNUSED, uint64_t address, void *bytes, size_t size)
{
	if (!range_fits(address - BASE, size, sizeof(symbols)))
		return -EFAULT;
	memcpy(bytes, (char *)symbols + (address - BASE), size);
	return 0;
}

static int note(void *context UNUSED, const struct kernel_part *part)
{
	size_t length = strlen(seen);

	snprintf(seen + length, sizeof(seen) - length, "%s %jx+%jx;", part->name, (uintmax_t)part->start,
		 (uintmax_t)part->size);
	return 0;
}

static int walk(bool live)
{
	const struct bpf_symbol_members members = {MEMBER(next), MEMBER(name), MEMBER(start), MEMBER(end)};

	*seen = '\0';
	return kernel_bpf_walk(&(struct kernel_memory){read_symbols, NULL, live}, NODE(0), &members, note,
			       NULL);
}

TEST(a_whole_list_gives_each_program)
{
	for (int live = 0; live < 2; live++) {
		assert_int_equal(walk(live), 0);
		assert_string_equal(seen, "first 100+40;no end.. 200+80;");
	}
}

TEST(a_half_made_insertion_spoils_only_a_live_walk)
{
	symbols[2].prev = NODE(0);
	assert_int_equal(walk(true), -ENODATA);
	assert_int_equal(walk(false), 0);
	assert_string_equal(seen, "first 100+40;no end.. 200+80;");
}

TEST(a_list_that_breaks_off_or_never_ends_is_refused)
{
	symbols[1].next = BASE + MIB;
	assert_int_equal(walk(false), -ENODATA);
	assert_string_equal(seen, "first 100+40;");
	symbols[1].next = NODE(1);
	assert_int_equal(walk(false), -E2BIG);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(a_whole_list_gives_each_program, link_symbols),
		cmocka_unit_test_setup(a_half_made_insertion_spoils_only_a_live_walk, link_symbols),
		cmocka_unit_test_setup(a_list_that_breaks_off_or_never_ends_is_refused, link_symbols),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
