/* Demangling, and a kernel's debug file. For that this program stands in: it is linked with a _stext. */
#include <elfutils/libdwelf.h>
#include <fcntl.h>

#include "client/time-limit.h"
#include "lib/symbols/debug-lines.h"
#include "lib/symbols/demangle.h"
#include "lib/symbols/roles.h"
#include "tests/unit/test.h"

#define SELF "/proc/self/exe"
#define MOVED_TEXT 0xffffffff9a200000

static const char *demangled(const char *symbol, enum demangle_style style)
{
	static char text[128];
	_Atomic unsigned timeouts = 0;

	time_limit_install();
	return demangle(symbol, style, text, sizeof(text), &timeouts) ? text : "(not demangled)";
}

TEST(names_are_demangled_with_their_suffixes)
{
	static const struct {
		const char *symbol, *name, *signature;
	} cases[] = {
		{"_ZNK4shop4Cart5totalEj", "shop::Cart::total", "shop::Cart::total(unsigned int) const"},
		{"_Z3maxIiET_S0_S0_", "max<int>", "int max<int>(int, int)"},
		{"_Znwm@plt", "operator new@plt", "operator new(unsigned long)@plt"},
		{"_Z4workv.cold", "work.cold", "work().cold"},
		{"_ZN4core3ptr13drop$LT$T$GT$17h0123456789abcdefE", "core::ptr::drop<T>",
		 "core::ptr::drop<T>"},
		{"_RINvCs1234_3app4sortmE", "app::sort::<u32>", "app::sort::<u32>"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_string_equal(demangled(cases[i].symbol, DEMANGLE_NAME), cases[i].name);
		assert_string_equal(demangled(cases[i].symbol, DEMANGLE_SIGNATURE), cases[i].signature);
	}
}

TEST(other_names_are_left_alone)
{
	static const char *const symbols[] = {"", "main", "i", "_Z", "_R", "_Z9short", "_Read", "_Z1f!"};

	for (size_t i = 0; i < ARRAY_SIZE(symbols); i++)
		assert_string_equal(demangled(symbols[i], DEMANGLE_SIGNATURE), "(not demangled)");
}

/* A parameter B<T, T>, where T is again such a type, 36 deep. */
static const char *doubling_name(const char *start)
{
	static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
	static char name[512];
	char *at = stpcpy(stpcpy(name, start), "1BI");

	for (size_t i = 1; digits[i]; i++)
		at = stpcpy(at, "S_I");
	at = stpcpy(at, "1A");
	for (size_t i = 0; digits[i]; i++)
		at += sprintf(at, "S%c_E", digits[i]);
	return name;
}

TEST(a_name_that_stands_for_gigabytes_is_cut)
{
	const char *text = demangled(doubling_name("_Z1f"), DEMANGLE_SIGNATURE);

	assert_non_null(startswith(text, "f(B<B<B<"));
	assert_string_equal(text + 124, "...");
}

TEST(names_that_take_for_ever_are_given_up)
{
	assert_string_equal(demangled(doubling_name("_Z1fDp"), DEMANGLE_SIGNATURE), "(not demangled)");
	assert_string_equal(demangled("_RNvC1a1fINvC1a1fFGzzzzzzzzz_EuE", DEMANGLE_NAME), "(not demangled)");
	assert_string_equal(demangled("_Z4workv", DEMANGLE_NAME), "work");
}

static int time_out(void (*work)(void *context) UNUSED, void *context UNUSED)
{
	return -ETIME;
}

TEST(the_timeouts_of_one_file_cost_another_no_names)
{
	_Atomic unsigned crafted = 0, sound = 0;
	char text[16];

	demangle_set_time_limit(time_out);
	for (int i = 0; i < 100; i++)
		assert_false(demangle("_Z4workv", DEMANGLE_NAME, text, sizeof(text), &crafted));
	assert_int_equal(crafted, 16);
	time_limit_install();
	assert_false(demangle("_Z4workv", DEMANGLE_NAME, text, sizeof(text), &crafted));
	assert_true(demangle("_Z4workv", DEMANGLE_NAME, text, sizeof(text), &sound));
}

extern const char _stext[], _etext[];

static struct object_info own_info(void)
{
	CLEANUP(closep) int fd = open(SELF, O_RDONLY | O_CLOEXEC);
	struct object_info info = {0};
	GElf_Ehdr header;
	const void *id;

	elf_version(EV_CURRENT);

	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);

	assert_non_null(gelf_getehdr(elf, &header));
	info.machine = header.e_machine;
	info.build_id_size = dwelf_elf_gnu_build_id(elf, &id);
	memcpy(info.build_id, id, info.build_id_size);
	elf_end(elf);
	return info;
}

static const int moved_self_line = __LINE__ + 2;
static uint64_t moved_self(void)
{
	return MOVED_TEXT + ((uintptr_t)moved_self - (uintptr_t)_stext);
}

/* This program's text as the image of a kernel: moved, with other bytes, and with one name. */
static struct object *kernel_image(uint64_t extra_size, uint64_t function)
{
	uint64_t size = (uintptr_t)_etext - (uintptr_t)_stext + extra_size;
	CLEANUP(object_builder_freep) struct object_builder *builder = NULL;
	CLEANUP(freep) void *text = calloc(1, size);
	struct object_info info = own_info();
	struct buffer bytes = {0};
	struct object *image;
	struct blob *blob;

	assert_int_equal(object_builder_new(&info, &builder), 0);
	assert_int_equal(object_add_extent(builder, EXTENT_CODE, MOVED_TEXT, MOVED_TEXT, text, size), 0);
	assert_int_equal(object_add_symbol(builder, function, 0, "moved_self", RANK_LOCAL), 0);
	assert_int_equal(object_builder_finish(builder, &bytes), 0);
	assert_int_equal(blob_from_buffer(&bytes, &blob), 0);
	assert_int_equal(object_open(blob, &image, NULL), 0);
	return image;
}

TEST(a_kernel_has_lines_wherever_it_was_loaded)
{
	CLEANUP(object_freep) struct object *image = kernel_image(0, moved_self());
	CLEANUP(debug_file_freep) struct debug_file *file = NULL;
	CLEANUP(debug_lines_freep) struct debug_lines *lines = NULL;

	assert_int_equal(debug_file_open(SELF, image, MAP_KIND_KERNEL, &file, NULL), 0);
	assert_int_equal(debug_lines_open(file, NULL, NULL, &lines), 0);

	struct source_line line = debug_lines_find(lines, moved_self(), &(struct shortage){0}).line;

	assert_in_range(line.number, moved_self_line, moved_self_line + 2);
	assert_non_null(strstr(line.file->path, "test-symbols.c"));
	assert_null(debug_lines_find(lines, MOVED_TEXT - 1, &(struct shortage){0}).line.file);
}

TEST(a_kernel_with_another_layout_is_refused)
{
	CLEANUP(object_freep) struct object *longer = kernel_image(16, moved_self());
	CLEANUP(object_freep) struct object *shifted = kernel_image(0, moved_self() + 1);
	struct debug_file *file;

	assert_int_equal(debug_file_open(SELF, longer, MAP_KIND_KERNEL, &file, NULL), -ESTALE);
	assert_int_equal(debug_file_open(SELF, shifted, MAP_KIND_KERNEL, &file, NULL), -ESTALE);
}

TEST(a_name_has_one_role_and_any_traits)
{
	char event[64], syscall[SYSCALL_NAME_MAX];

	assert_int_equal(role_of_name("__schedule", true), ROLE_SCHEDULER);
	assert_int_equal(role_of_name("__schedule", false), ROLE_PLAIN);
	assert_int_equal(role_of_name("__schedule_bug", true), ROLE_PLAIN);
	assert_int_equal(role_of_name("el1h_64_irq_handler", true), ROLE_INTERRUPT_HANDLER);
	assert_int_equal(traits_of_name("__schedule", true, UINT8_MAX), NAME_SLEEPS | NAME_SCHEDULES);
	assert_int_equal(traits_of_name("io_schedule", true, UINT8_MAX), NAME_SCHEDULES);
	assert_int_equal(traits_of_name("__cond_resched", true, NAME_PREEMPTS), NAME_PREEMPTS);
	assert_int_equal(traits_of_name("srso_return_thunk", true, UINT8_MAX), NAME_RETURN_THUNK);
	assert_int_equal(traits_of_name("panic_print", true, UINT8_MAX), 0);
	assert_int_equal(syscall_of_name("__do_compat_sys_rt_sigreturn", syscall), SYSCALL_PART_HANDLER);
	assert_string_equal(syscall, "rt_sigreturn");
	assert_int_equal(syscall_of_name("vfs_read", syscall), SYSCALL_PART_NONE);
	event_of_name("asm_sysvec_call_function", event, sizeof(event));
	assert_string_equal(event, "call function interrupt");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_are_demangled_with_their_suffixes),
		cmocka_unit_test(other_names_are_left_alone),
		cmocka_unit_test(a_name_has_one_role_and_any_traits),
		cmocka_unit_test(a_name_that_stands_for_gigabytes_is_cut),
		cmocka_unit_test(names_that_take_for_ever_are_given_up),
		cmocka_unit_test(the_timeouts_of_one_file_cost_another_no_names),
		cmocka_unit_test(a_kernel_has_lines_wherever_it_was_loaded),
		cmocka_unit_test(a_kernel_with_another_layout_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
