#include "daemon/code/kernel/notes.h"

#include <fcntl.h>
#include <limits.h>

#include "common/base/io.h"
#include "common/elf/kernel-part.h"

void kernel_notes_read_build_id(const char *module, struct object_info *info)
{
	CLEANUP(buffer_done) struct buffer notes = {0};
	char path[PATH_MAX] = "/sys/kernel/notes";

	if (module)
		snprintf(path, sizeof(path), "/sys/module/%s/notes/.note.gnu.build-id", module);
	if (read_file_at(AT_FDCWD, path, 64 * KIB, &notes) >= 0)
		kernel_notes_build_id(notes.data, notes.size, info);
}
