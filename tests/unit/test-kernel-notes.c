#include <fcntl.h>

#include "common/base/io.h"
#include "daemon/code/kernel/notes.h"
#include "tests/unit/test.h"

TEST(the_build_id_is_that_of_the_running_kernel)
{
	/* The header of a note that holds a SHA-1 build id. */
	static const char header[] = "\4\0\0\0\24\0\0\0\3\0\0\0GNU";
	CLEANUP(buffer_done) struct buffer notes = {0};
	struct object_info info = {0};
	const uint8_t *note = NULL;

	if (read_file_at(AT_FDCWD, "/sys/kernel/notes", MIB, &notes) >= 0)
		note = memmem(notes.data, notes.size, header, sizeof(header));
	kernel_notes_read_build_id(NULL, &info);
	assert_int_equal(info.build_id_size == 20, note != NULL);
	if (note)
		assert_memory_equal(info.build_id, note + sizeof(header), 20);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_build_id_is_that_of_the_running_kernel),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
