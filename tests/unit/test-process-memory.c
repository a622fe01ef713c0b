/* Reading code out of a live process: mostly this one. */
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "daemon/code/user/process-memory.h"
#include "daemon/sys/proc-scan.h"
#include "tests/unit/test.h"

enum { PAGES = 8, ALL = PROT_READ | PROT_WRITE | PROT_EXEC };

static size_t pages_within(const struct page_set *pages, const uint8_t *start, size_t size)
{
	size_t count = 0;

	for (size_t i = 0; i < pages->count; i++)
		count += pages->places[i] - (uintptr_t)start < size;
	return count;
}

static void only_resident_pages_with_content_are_read(UNUSED void **state)
{
	SKIP_IF_EMULATED("qemu-user maps none of a program's memory as executable");

	CLEANUP(page_set_done) struct page_set pages = {0};
	size_t page = getpagesize();
	uint8_t *code = mmap(NULL, PAGES * page, ALL, MAP_SHARED | MAP_ANONYMOUS, -1, 0), resident[PAGES];

	assert_ptr_not_equal(code, MAP_FAILED);
	code[page] = 0;
	code[4 * page - 1] = 1;
	assert_int_equal(process_read_generated(getpid(), GIB, &pages), 0);
	assert_int_equal(pages_within(&pages, code, PAGES * page), 1);
	assert_int_equal(pages_within(&pages, code + 3 * page, page), 1);
	assert_int_equal(mincore(code, PAGES * page, resident), 0);
	for (size_t i = 0; i < PAGES; i++)
		assert_int_equal(resident[i] & 1, i == 1 || i == 3);

	page_set_done(&pages);
	assert_int_equal(process_read_generated(getpid(), page - 1, &pages), -EFBIG);
	munmap(code, PAGES * page);
}

static void breakpoints_are_no_patches(UNUSED void **state)
{
	SKIP_IF_EMULATED("qemu-user maps none of a program's memory as executable");

	CLEANUP(page_set_done) struct page_set pages = {0};
	CLEANUP(closep) int file = memfd_create("code", MFD_CLOEXEC);
	size_t page = getpagesize();

	assert_int_equal(ftruncate(file, (off_t)(PAGES * page)), 0);

	uint8_t *code = mmap(NULL, 4 * page, ALL, MAP_PRIVATE, file, (off_t)page);
	struct memory_query query = {getpid(), (uintptr_t)code, 4 * page, page};

	assert_ptr_not_equal(code, MAP_FAILED);
	code[0] = 0xcc;
	code[2 * page] = 0xc3;
	assert_int_equal(process_read_private(&query, GIB, &pages), 0);
	assert_int_equal(pages.count, 2);
	page_set_keep_patches(&pages, file);
	assert_int_equal(pages.count, 1);
	assert_int_equal(pages.places[0], 3 * page);
	assert_int_equal(pages.bytes.data[0], 0xc3);
	munmap(code, 4 * page);
}

static void a_vdso_that_was_written_to_is_refused(UNUSED void **state)
{
	SKIP_IF_EMULATED("qemu-user gives a program no vDSO");

	CLEANUP(buffer_done) struct buffer before = {0};
	CLEANUP(buffer_done) struct buffer after = {0};
	CLEANUP(closep) int memory = open("/proc/self/mem", O_WRONLY | O_CLOEXEC);
	const uint8_t *vdso = (const void *)getauxval(AT_SYSINFO_EHDR);
	struct maps_line line;

	assert_int_equal(maps_find_own(vdso, &line), 0);

	struct memory_query query = {getpid(), line.start, line.end - line.start, 0};

	assert_int_equal(process_read_vdso(&query, &before), 0);
	assert_memory_equal(before.data, vdso, query.size);
	if (pwrite(memory, before.data, 1, (off_t)line.start) != 1)
		skip(); /* this kernel lets nobody write to it */
	assert_int_equal(process_read_vdso(&query, &after), -ESTALE);
}

static void a_process_that_has_exited_is_gone(UNUSED void **state)
{
	CLEANUP(page_set_done) struct page_set pages = {0};
	pid_t child = fork();
	siginfo_t info;

	if (child == 0)
		_exit(0);
	assert_int_equal(waitid(P_PID, child, &info, WEXITED | WNOWAIT), 0);
	assert_int_equal(process_read_generated(child, GIB, &pages), -ESRCH);
	assert_int_equal(waitpid(child, NULL, 0), child);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_resident_pages_with_content_are_read),
		cmocka_unit_test(breakpoints_are_no_patches),
		cmocka_unit_test(a_vdso_that_was_written_to_is_refused),
		cmocka_unit_test(a_process_that_has_exited_is_gone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
