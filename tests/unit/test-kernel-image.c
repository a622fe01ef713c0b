#include <elf.h>
#include <xxhash.h>
#include <zstd.h>

#include "common/format/archive/archive.h"
#include "daemon/code/kernel/image.h"
#include "tests/unit/scratch.h"

#define START 0xffffffff81000000

enum { TEXT_SIZE = 3 * ARCHIVE_FRAME_SIZE + 1234, NOP = 0x90, INT3 = 0xcc };

static struct {
	Elf64_Ehdr header;
	Elf64_Phdr segment;
	uint8_t text[TEXT_SIZE];
} core;

static void write_core(void)
{
	core.header = (Elf64_Ehdr){.e_ident = ELFMAG "\2", .e_phoff = sizeof(Elf64_Ehdr), .e_phnum = 1};
	core.segment = (Elf64_Phdr){.p_type = PT_LOAD,
				    .p_offset = sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr),
				    .p_vaddr = START,
				    .p_filesz = TEXT_SIZE};
	scratch_write("kcore", &core, sizeof(core));
}

static struct object_builder *symbols(void)
{
	struct object_builder *builder = NULL;

	assert_int_equal(object_builder_new(&(struct object_info){.machine = EM_X86_64}, &builder), 0);
	assert_int_equal(object_add_symbol(builder, START, 16, "start_kernel", RANK_GLOBAL), 0);
	return builder;
}

static void open_image(struct kcore **kcore, struct kernel_image **image)
{
	CLEANUP(object_builder_freep) struct object_builder *builder = symbols();

	memset(core.text, NOP, TEXT_SIZE);
	write_core();
	assert_int_equal(kcore_open("kcore", kcore), 0);
	assert_int_equal(kernel_image_new(builder, START, TEXT_SIZE, image), 0);
	assert_int_equal(kernel_image_refresh(*image, *kcore), 0);
}

static struct digest digest_of_checksums(const struct buffer *image)
{
	XXH128_hash_t checksums[TEXT_SIZE / ARCHIVE_FRAME_SIZE + 2];
	struct digest digest;
	size_t count = 0;

	for (size_t at = 0; at < image->size; at += ARCHIVE_FRAME_SIZE)
		checksums[count++] =
			XXH3_128bits(image->data + at, MIN(image->size - at, ARCHIVE_FRAME_SIZE));
	assert_int_equal(digest_compute(checksums, count * sizeof(*checksums), &digest), 0);
	return digest;
}

static void assert_as_if_built_anew(const struct kernel_image *image)
{
	CLEANUP(object_builder_freep) struct object_builder *builder = symbols();
	CLEANUP(buffer_done) struct buffer expected = {0}, frames = {0};
	struct digest digest, expected_digest;

	assert_int_equal(object_add_extent(builder, EXTENT_CODE, START, START, core.text, TEXT_SIZE), 0);
	assert_int_equal(object_builder_finish(builder, &expected), 0);
	expected_digest = digest_of_checksums(&expected);
	assert_int_equal(kernel_image_export(image, &frames, &digest), 0);
	assert_true(digest_equal(&digest, &expected_digest));

	CLEANUP(freep) uint8_t *actual = malloc(expected.size);

	assert_int_equal(ZSTD_decompress(actual, expected.size, frames.data, frames.size), expected.size);
	assert_memory_equal(actual, expected.data, expected.size);
}

TEST(a_refresh_gives_the_image_of_the_text_as_it_is)
{
	CLEANUP(kcore_freep) struct kcore *kcore = NULL;
	CLEANUP(kernel_image_freep) struct kernel_image *image = NULL;
	uint64_t seed = 1;

	open_image(&kcore, &image);
	assert_as_if_built_anew(image);
	for (int round = 0; round < 12; round++) {
		for (int i = 0; i < round % 3; i++)
			core.text[random_below(&seed, TEXT_SIZE)]++;
		if (round == 6)
			core.text[TEXT_SIZE - 1]++;
		write_core();
		assert_int_equal(kernel_image_refresh(image, kcore), 0);
		assert_as_if_built_anew(image);
	}
}

TEST(a_new_breakpoint_is_a_poke_in_flight_until_it_goes)
{
	CLEANUP(kcore_freep) struct kcore *kcore = NULL;
	CLEANUP(kernel_image_freep) struct kernel_image *image = NULL;

	open_image(&kcore, &image);
	assert_false(kernel_image_poke_in_flight(image, kcore));
	core.text[400000] = INT3;
	write_core();
	assert_int_equal(kernel_image_refresh(image, kcore), 0);
	assert_true(kernel_image_poke_in_flight(image, kcore));
	core.text[400000] = 0xe8;
	write_core();
	assert_false(kernel_image_poke_in_flight(image, kcore));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(a_refresh_gives_the_image_of_the_text_as_it_is),
		SCRATCH_TEST(a_new_breakpoint_is_a_poke_in_flight_until_it_goes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
