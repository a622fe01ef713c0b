/* A snapshot as it is, or as bare members, which are packed here so that mutations get past the checksums. */
#include "common/base/io.h"
#include "common/format/archive/archive.h"
#include "tests/fuzz/fuzz.h"

static const uint8_t *find(const uint8_t *from, const uint8_t *end, const char *text)
{
	const uint8_t *found = memmem(from, (size_t)(end - from), text, strlen(text));

	return found ? found : end;
}

static int pack(int fd, const uint8_t *at, const uint8_t *end)
{
	CLEANUP(archive_writer_freep) struct archive_writer *writer = NULL;
	int r = archive_writer_new(fd, 0, &writer);

	while (r >= 0 && at < end) {
		const uint8_t *name = at + strlen(MEMBER_MARK);

		at = find(name, end, MEMBER_MARK);

		const uint8_t *newline = find(name, at, "\n");
		CLEANUP(freep) char *text = strndup((const char *)name, (size_t)(newline - name));

		if (newline < at)
			r = archive_add(writer, text, newline + 1, (size_t)(at - newline - 1));
	}
	return r < 0 ? r : archive_finish(writer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *path;
	int fd = fuzz_file(&path);
	bool bare = size && find(data, data + size, MEMBER_MARK) == data;

	if ((bare ? pack(fd, data, data + size) : write_all(fd, data, size)) >= 0)
		fuzz_command(path, size);
	return 0;
}
