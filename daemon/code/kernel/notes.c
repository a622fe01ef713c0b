#include "daemon/code/kernel/notes.h"

#include <elf.h>
#include <fcntl.h>

#include "common/base/io.h"

void kernel_notes_read_build_id(struct object_info *info)
{
	CLEANUP(buffer_done) struct buffer notes = {0};
	Elf32_Nhdr note;

	if (read_file_at(AT_FDCWD, "/sys/kernel/notes", 64 * KIB, &notes) < 0)
		return;
	for (uint64_t at = 0; range_fits(at, sizeof(note), notes.size);) {
		memcpy(&note, notes.data + at, sizeof(note));

		uint64_t name = at + sizeof(note), value = name + align_up(note.n_namesz, 4);

		if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof(ELF_NOTE_GNU) &&
		    note.n_descsz <= BUILD_ID_MAX && range_fits(value, note.n_descsz, notes.size) &&
		    memcmp(notes.data + name, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) == 0) {
			memcpy(info->build_id, notes.data + value, note.n_descsz);
			info->build_id_size = note.n_descsz;
			return;
		}
		at = value + align_up(note.n_descsz, 4);
	}
}
