/* usage: pack-members FILE... >SNAPSHOT. Packs what `tar -x` gave, after a test has edited it. */
#include <err.h>
#include <fcntl.h>

#include "common/base/io.h"
#include "common/format/archive/archive.h"

int main(int argc, char **argv)
{
	CLEANUP(archive_writer_freep) struct archive_writer *writer = NULL;

	if (archive_writer_new(STDOUT_FILENO, 0, &writer) < 0)
		errx(1, "out of memory");
	for (int i = 1; i < argc; i++) {
		CLEANUP(buffer_done) struct buffer content = {0};

		if (read_file_at(AT_FDCWD, argv[i], GIB, &content) < 0 ||
		    archive_add(writer, argv[i], content.data, content.size) < 0)
			errx(1, "cannot pack %s", argv[i]);
	}
	return archive_finish(writer) < 0;
}
