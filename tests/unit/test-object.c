/* Object images, made by hand, from kallsyms and from ELF files. */
#include "tests/unit/test.h"

#include <elf.h>
#include <fcntl.h>
#include <link.h>

#include "common/base/io.h"
#include "common/elf/image.h"
#include "common/elf/kallsyms.h"

static struct object *open_image(struct buffer *image)
{
	struct object *object;
	struct blob *blob;

	assert_int_equal(image->size % 512, 0);
	assert_int_equal(blob_from_buffer(image, &blob), 0);
	assert_int_equal(object_open(blob, &object, NULL), 0);
	return object;
}

static struct object_builder *start(void)
{
	struct object_builder *builder;

	assert_int_equal(object_builder_new(&(struct object_info){0}, &builder), 0);
	return builder;
}

static struct object *finish(struct object_builder *builder)
{
	struct buffer image = {0};

	assert_int_equal(object_builder_finish(builder, &image), 0);
	object_builder_free(builder);
	return open_image(&image);
}

static const char *name_at(struct object *object, uint64_t offset)
{
	const struct object_symbol *symbol = object_symbol_at(object, offset);

	return symbol ? object_symbol_name(object, symbol) : "";
}

TEST(code_that_was_not_copied_is_absent)
{
	struct object_builder *builder = start();
	CLEANUP(object_freep) struct object *object = NULL;
	char bytes[16];

	assert_int_equal(object_add_extent(builder, EXTENT_CODE, 103, 0, "def", 3), 0);
	assert_int_equal(object_add_extent(builder, EXTENT_EH_FRAME, 106, 0, "xyz", 3), 0);
	assert_int_equal(object_add_extent(builder, EXTENT_CODE, 100, 0, "abc", 3), 0);
	object = finish(builder);
	assert_int_equal(object_read(object, 101, bytes, sizeof(bytes)), 5);
	assert_memory_equal(bytes, "bcdef", 5);
	assert_int_equal(object_read(object, 99, bytes, sizeof(bytes)), 0);
	assert_int_equal(object_read(object, 106, bytes, sizeof(bytes)), 0);
}

TEST(symbols_name_only_their_own_code)
{
	static const uint8_t code[100];
	struct object_builder *builder = start();
	CLEANUP(object_freep) struct object *object = NULL;

	assert_int_equal(object_add_extent(builder, EXTENT_CODE, 0, 0, code, sizeof(code)), 0);
	assert_int_equal(object_add_symbol(builder, 10, 20, "__write", RANK_GLOBAL), 0);
	assert_int_equal(object_add_symbol(builder, 10, 20, "write", RANK_GLOBAL), 0);
	assert_int_equal(object_add_symbol(builder, 10, 0, "a", RANK_LABEL), 0);
	assert_int_equal(object_add_symbol(builder, 15, 0, "retry", RANK_LABEL), 0);
	assert_int_equal(object_add_symbol(builder, 50, 0, "last", RANK_LABEL), 0);
	assert_int_equal(object_add_symbol(builder, 200, 8, "outside", RANK_GLOBAL), 0);
	object = finish(builder);
	assert_string_equal(name_at(object, 29), "write");
	assert_string_equal(name_at(object, 30), "");
	assert_string_equal(name_at(object, 99), "last");
	assert_string_equal(name_at(object, 100), "");
	assert_string_equal(name_at(object, 200), "");
}

TEST(kernel_functions_win_over_markers_and_aliases)
{
	char text[] = "0 T hidden\n100 T _stext\n100 t startup_64\nnonsense\n"
		      "200 T __do_sys_getpid\n200 T __ia32_sys_getpid\n200 T __x64_sys_getpid\n"
		      "300 T __indirect_thunk_start\n300 T __x86_indirect_thunk_array\n300 T "
		      "__x86_indirect_thunk_rax\n"
		      "400 T _etext\n500 D jiffies\n600 t probe\t[e1000]\n700 t last\t[e1000]";
	struct object_builder *builder = start();
	CLEANUP(object_freep) struct object *object = NULL;
	struct kallsym symbol;

	for (char *cursor = text; kallsyms_next(&cursor, &symbol);)
		assert_int_equal(kallsyms_add(builder, &symbol), 0);
	object = finish(builder);
	assert_string_equal(symbol.module, "e1000");
	assert_string_equal(name_at(object, 0x50), "");
	assert_string_equal(name_at(object, 0x100), "startup_64");
	assert_string_equal(name_at(object, 0x2ff), "__x64_sys_getpid");
	assert_string_equal(name_at(object, 0x3ff), "__x86_indirect_thunk_rax");
	assert_string_equal(name_at(object, 0x500), "");
	assert_string_equal(name_at(object, 0x6ff), "probe");
	assert_string_equal(name_at(object, 0x700), "");
}

static struct buffer own_file(void)
{
	struct buffer file = {0};

	assert_int_equal(read_file_at(AT_FDCWD, "/proc/self/exe", GIB, &file), 0);
	return file;
}

static struct object *image_of(const struct buffer *file)
{
	struct buffer image = {0};

	assert_int_equal(elf_image_build(file->data, file->size, GIB, &image), 0);
	return open_image(&image);
}

static struct object_extent extent_of(const struct object *object, enum extent_kind kind)
{
	size_t count;
	const struct object_extent *extents = object_extents(object, &count);

	for (size_t i = 0; i < count; i++)
		if (extents[i].kind == kind)
			return extents[i];
	return (struct object_extent){0};
}

TEST(a_program_keeps_its_code_names_and_unwind_tables)
{
	CLEANUP(buffer_done) struct buffer file = own_file(), image = {0};
	CLEANUP(object_freep) struct object *object = image_of(&file), *bare = NULL;
	const struct object_symbol *symbol = object_symbol_named(object, "image_of");
	struct object_extent frames = extent_of(object, EXTENT_EH_FRAME);
	struct object *(*volatile function)(const struct buffer *) = image_of;
	uint8_t bytes[16];

	assert_non_null(symbol);
	assert_int_equal(object_read(object, symbol->offset, bytes, sizeof(bytes)), sizeof(bytes));
	assert_memory_equal(bytes, (const void *)function, sizeof(bytes));
	assert_non_null(object_symbol_named(object, "elf_memory@plt"));
	assert_int_equal(extent_of(object, EXTENT_CODE).size % 4096, 0);
	assert_int_equal(object_info(object)->build_id_size, 20);
	assert_int_equal(elf_image_build(file.data, file.size, 4096, &image), -EFBIG);

	/* Cut off before its section headers. */
	file.size = ((ElfW(Ehdr) *)file.data)->e_shoff;
	bare = image_of(&file);
	assert_true(frames.size > 0);
	assert_int_equal(extent_of(bare, EXTENT_EH_FRAME).address, frames.address);
	assert_int_equal(extent_of(bare, EXTENT_EH_FRAME).size, frames.size);
}

TEST(a_file_with_broken_headers_is_kept_whole)
{
	CLEANUP(buffer_done) struct buffer file = own_file();
	CLEANUP(object_freep) struct object *object = NULL;

	((ElfW(Ehdr) *)file.data)->e_phoff = file.size;
	object = image_of(&file);
	assert_int_equal(extent_of(object, EXTENT_CODE).size, file.size);
}

TEST(a_mutated_program_gives_a_sound_image)
{
	CLEANUP(buffer_done) struct buffer file = own_file(), copy = own_file();
	size_t headers = ((ElfW(Ehdr) *)file.data)->e_shoff;
	uint64_t seed = 1;

	for (int round = 0; round < 1500; round++) {
		const size_t starts[] = {0, 0, 0, headers, headers, headers - 16384};
		const size_t sizes[] = {64, 1024, 8192, file.size - headers, file.size - headers, 16384};
		CLEANUP(object_freep) struct object *object = NULL;

		memcpy(copy.data, file.data, file.size);
		for (int i = 0; i < 12; i++) {
			size_t region =
				random_below(&seed, ARRAY_SIZE(starts) - !!(round % 4)) + !!(round % 4);

			copy.data[starts[region] + random_below(&seed, sizes[region])] = random_next(&seed);
		}
		object = image_of(&copy);
		assert_true(extent_of(object, EXTENT_CODE).size > 0);
		assert_non_null(object_symbols(object, &(size_t){0}));
	}
}

/* The sanitizers judge this one: whatever a reader hands out must lie inside the image. */
static bool use_image(const struct buffer *image)
{
	CLEANUP(object_freep) struct object *object = NULL;
	const struct object_extent *extents;
	struct blob *blob;
	uint8_t bytes[64];
	size_t count;
	int r;

	assert_int_equal(blob_from_memory(image->data, image->size, &blob), 0);
	if ((r = object_open(blob, &object, NULL)) < 0) {
		assert_int_equal(r, -EBADMSG);
		return false;
	}
	extents = object_extents(object, &count);
	for (const struct object_extent *extent = extents; extent < extents + count; extent++) {
		assert_true(object_extent_bytes(object, extent) + extent->size <= image->data + image->size);
		if (extent->kind == EXTENT_CODE)
			assert_true(object_read(object, extent->offset + extent->size - 1, bytes,
						sizeof(bytes)) > 0);
	}
	assert_null(object_symbol_named(object, "no such name"));
	return true;
}

TEST(a_damaged_image_is_refused_or_stays_in_bounds)
{
	CLEANUP(buffer_done) struct buffer file = own_file(), image = {0};
	size_t refused = 0;

	assert_int_equal(elf_image_build(file.data, file.size, GIB, &image), 0);
	assert_true(use_image(&image));
	for (size_t bit = 0; bit < 8 * 512; bit++) {
		image.data[bit / 8] ^= 1 << bit % 8;
		refused += !use_image(&image);
		image.data[bit / 8] ^= 1 << bit % 8;
	}
	assert_true(refused > 64);
}

/* A library that is little more than a PLT, with one relocation: the slot at 0x3018 holds puts. */
struct tiny_library {
	Elf64_Ehdr header;
	Elf64_Phdr segment;
	Elf64_Shdr sections[6];
	Elf64_Sym symbols[2];
	Elf64_Rela relocation;
	char names[48];
	uint8_t plt[32];
};

#define PLACE(member) .sh_offset = offsetof(struct tiny_library, member), .sh_size = sizeof(library.member)

static void assert_stub_is_named(uint16_t machine, const void *stub, size_t size)
{
	enum { PLT = offsetof(struct tiny_library, plt) };
	struct tiny_library library = {
		.header = {.e_ident = ELFMAG "\2\1\1",
			   .e_type = ET_DYN,
			   .e_machine = machine,
			   .e_version = EV_CURRENT,
			   .e_phoff = offsetof(struct tiny_library, segment),
			   .e_phnum = 1,
			   .e_phentsize = sizeof(Elf64_Phdr),
			   .e_shoff = offsetof(struct tiny_library, sections),
			   .e_shnum = 6,
			   .e_shentsize = sizeof(Elf64_Shdr),
			   .e_shstrndx = 1},
		.segment = {.p_type = PT_LOAD,
			    .p_flags = PF_X,
			    .p_offset = PLT,
			    .p_vaddr = 0x1000,
			    .p_filesz = 32},
		.sections = {[1] = {.sh_type = SHT_STRTAB, PLACE(names)},
			     {.sh_type = SHT_DYNSYM, .sh_link = 1, PLACE(symbols)},
			     {.sh_name = 6, .sh_type = SHT_RELA, PLACE(relocation)},
			     {.sh_name = 11, .sh_type = SHT_PROGBITS, .sh_addr = 0x1000, PLACE(plt)},
			     {.sh_name = 16, .sh_type = SHT_PROGBITS, .sh_addr = 0x3000}},
		.symbols[1].st_name = 1,
		.relocation = {.r_offset = 0x3018, .r_info = ELF64_R_INFO(1, 0)},
		.names = "\0puts\0.rela.plt\0.got.plt",
	};
	CLEANUP(object_freep) struct object *object = NULL;

	memcpy(library.plt + 16, stub, size);
	object = image_of(&(struct buffer){.data = (uint8_t *)&library, .size = sizeof(library)});
	assert_string_equal(name_at(object, PLT + 15), ".plt");
	assert_string_equal(name_at(object, PLT + 16), "puts@plt");
	assert_string_equal(name_at(object, PLT + 16 + size - 1), "puts@plt");
}

TEST(plt_stubs_are_named_on_each_machine)
{
	static const uint32_t arm64[] = {0xd0000010, 0xf9400e11, 0x91006210, 0xd61f0220};

	assert_stub_is_named(EM_X86_64, "\xff\x25\x02\x20\0\0", 6);
	assert_stub_is_named(EM_X86_64, "\xf3\x0f\x1e\xfa\xf2\xff\x25\xfd\x1f\0\0", 11);
	assert_stub_is_named(EM_X86_64, "\xf3\x0f\x1e\xfa\x68\0\0\0\0", 9);
	assert_stub_is_named(EM_386, "\xff\x25\x18\x30\0\0", 6);
	assert_stub_is_named(EM_386, "\xff\xa3\x18\0\0\0", 6);
	assert_stub_is_named(EM_AARCH64, arm64, sizeof(arm64));
}

static struct object_builder *build_with_holes(const uint8_t *bytes, size_t size, uint64_t dice)
{
	struct object_builder *builder = start();

	for (size_t at = random_below(&dice, 3) * 999, length; at < size;
	     at += length + random_below(&dice, 3) * 333) {
		length = 1 + random_below(&dice, size - at);
		assert_int_equal(object_add_extent(builder, EXTENT_CODE, at, at, bytes + at, length), 0);
		assert_int_equal(object_add_symbol(builder, at, 0, "function", RANK_LABEL), 0);
	}
	return builder;
}

TEST(an_image_that_is_made_in_place_equals_a_copied_one)
{
	for (uint64_t seed = 1; seed <= 200; seed++) {
		CLEANUP(buffer_done) struct buffer copied = {0};
		CLEANUP(buffer_done) struct buffer reused = {0};
		uint64_t dice = seed;

		assert_int_equal(buffer_append(&reused, NULL, 1 + random_below(&dice, 8000)), 0);
		for (size_t i = 0; i < reused.size; i++)
			reused.data[i] = 1 + random_below(&dice, 255);

		CLEANUP(object_builder_freep)
		struct object_builder *first = build_with_holes(reused.data, reused.size, dice);
		CLEANUP(object_builder_freep)
		struct object_builder *second = build_with_holes(reused.data, reused.size, dice);

		assert_int_equal(object_builder_finish(first, &copied), 0);
		assert_int_equal(object_builder_finish_in_place(second, &reused), 0);
		assert_int_equal(reused.size, copied.size);
		assert_memory_equal(reused.data, copied.data, copied.size);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(code_that_was_not_copied_is_absent),
		cmocka_unit_test(symbols_name_only_their_own_code),
		cmocka_unit_test(kernel_functions_win_over_markers_and_aliases),
		cmocka_unit_test(a_program_keeps_its_code_names_and_unwind_tables),
		cmocka_unit_test(a_file_with_broken_headers_is_kept_whole),
		cmocka_unit_test(a_mutated_program_gives_a_sound_image),
		cmocka_unit_test(an_image_that_is_made_in_place_equals_a_copied_one),
		cmocka_unit_test(plt_stubs_are_named_on_each_machine),
		cmocka_unit_test(a_damaged_image_is_refused_or_stays_in_bounds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
