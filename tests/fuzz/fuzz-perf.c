/* A perf.data file, in file or pipe mode. */
#include "common/base/io.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *path;

	/* Records come in multiples of 8 bytes, so the bare size would always choose the same few commands.
	 */
	if (write_all(fuzz_file(&path), data, size) >= 0)
		fuzz_command(path, size / 8);
	return 0;
}
