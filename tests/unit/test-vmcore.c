/* Reading a compressed dump that lacks some pages, and has more of them than libkdumpfile caches. */
#include "tests/unit/scratch.h"

#include "lib/input/vmcore/vmcore.h"

static struct shortage shortage;

#define LINEAR UINT64_C(0xffff888000000000)
#define INFO "OSRELEASE=6.1.0\nPAGESIZE=4096\nNUMBER(phys_base)=0\nNUMBER(pgtable_l5_enabled)=0\n"

enum { PAGE = 4096, PAGES = 3000, LEFT_OUT_EVERY = 7 };

struct dump {
	struct {
		char signature[8];
		int32_t version;
		char system[6][65];
		int64_t time[2];
		uint32_t status, block_size, sub_header_blocks, bitmap_blocks, pages;
	} __attribute__((aligned(PAGE))) header;
	struct {
		uint64_t unused[4], info_offset, info_size;
		char info[sizeof(INFO)];
	} sub_header;
	uint8_t existing[PAGE] __attribute__((aligned(PAGE))), kept[PAGE];
	struct {
		uint64_t offset, size, flags;
	} entries[PAGES];
	uint64_t pages[PAGES][PAGE / sizeof(uint64_t)];
};

static bool is_kept(uint64_t page)
{
	return page % LEFT_OUT_EVERY != 3;
}

/* Each page starts with its number. */
static struct vmcore *open_dump(void)
{
	static struct dump dump;
	struct vmcore *core;
	struct error error;

	dump.header = (typeof(dump.header)){.signature = "KDUMP   ",
					    .version = 3,
					    .system = {"Linux", "test", "6.1.0", "1", "x86_64"},
					    .block_size = PAGE,
					    .sub_header_blocks = 1,
					    .bitmap_blocks = 2,
					    .pages = PAGES};
	dump.sub_header = (typeof(dump.sub_header)){.info_offset = offsetof(struct dump, sub_header.info),
						    .info_size = strlen(INFO),
						    .info = INFO};
	for (size_t page = 0, count = 0; page < PAGES; page++) {
		dump.existing[page / 8] |= 1 << page % 8;
		dump.pages[page][0] = page;
		if (!is_kept(page))
			continue;
		dump.kept[page / 8] |= 1 << page % 8;
		dump.entries[count].offset = offsetof(struct dump, pages) + page * PAGE;
		dump.entries[count++].size = PAGE;
	}
	scratch_write("dump", &dump, sizeof(dump));
	if (vmcore_open("dump", 0, &shortage, &core, &error) < 0)
		fail_msg("%s", error.text);
	vmcore_set_linear_map(core, LINEAR, LINEAR + (uint64_t)PAGES * PAGE);
	return core;
}

static int count_page(void *context, uint64_t physical, const uint8_t *page)
{
	uint64_t number = physical / PAGE;

	assert_true(is_kept(number));
	assert_memory_equal(page, &number, sizeof(number));
	++*(size_t *)context;
	return 0;
}

static void a_missing_page_does_not_spoil_later_reads(void **state UNUSED)
{
	CLEANUP(vmcore_freep) struct vmcore *core = open_dump();
	unsigned seed = 1;

	for (int round = 0; round < 3; round++) {
		size_t count = 0;

		for (int i = 0; i < 10000; i++) {
			uint64_t page = (uint64_t)rand_r(&seed) % PAGES, number = UINT64_MAX;
			int r = vmcore_read(core, LINEAR + page * PAGE, &number, sizeof(number));

			assert_int_equal(r, is_kept(page) ? 0 : -ENODATA);
			assert_int_equal(number, is_kept(page) ? page : UINT64_MAX);
		}
		assert_int_equal(vmcore_walk_pages(core, count_page, &count), 0);
		assert_int_equal(count, 2571);
	}
}

static void no_more_is_read_than_the_dump_can_stand_for(void **state UNUSED)
{
	CLEANUP(vmcore_freep) struct vmcore *core = open_dump();
	uint8_t page[PAGE];

	assert_int_equal(vmcore_read(core, LINEAR, page, PAGE), 0);
	assert_false(vmcore_is_overinflated(core));
	/* All of the allowance, of which a page is spent. */
	assert_int_equal(
		vmcore_read(core, LINEAR + 3ULL * PAGE, page, VMCORE_INFLATION_MAX * sizeof(struct dump)),
		-EFBIG);
	assert_true(vmcore_is_overinflated(core));
}

int main(void)
{
	const struct CMUnitTest tests[] = {SCRATCH_TEST(a_missing_page_does_not_spoil_later_reads),
					   SCRATCH_TEST(no_more_is_read_than_the_dump_can_stand_for)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
