#include "client/gdb/core-file.h"

#include <fcntl.h>

#include "lib/model/local-file.h"

/* Where struct elf_prstatus has them, on both machines. */
enum { STATUS_REGISTERS_AT = 112 };

void core_file_free(struct core_file *core)
{
	if (!core)
		return;
	elf_end(core->elf);
	closep(&core->fd);
	free(core);
}

static bool take_status(struct crash_registers *registers, uint16_t machine, const uint8_t *status,
			size_t size)
{
	bool is_x86 = machine == EM_X86_64;

	registers->count = is_x86 ? X86_REGISTERS : ARM64_REGISTERS;
	registers->known = (1ULL << registers->count) - 1;
	for (size_t i = 0; i < registers->count; i++) {
		size_t at =
			STATUS_REGISTERS_AT + (is_x86 ? x86_saved_register_place(i) : i) * sizeof(uint64_t);

		if (!range_fits(at, sizeof(uint64_t), size))
			return false;
		memcpy(&registers->values[i], status + at, sizeof(uint64_t));
	}
	return true;
}

/* The first thread is the one that dumped. */
static bool find_status(struct core_file *core, uint16_t machine)
{
	size_t name, value;
	GElf_Phdr segment;
	GElf_Nhdr note;

	for (int i = 0; gelf_getphdr(core->elf, i, &segment); i++) {
		Elf_Data *notes = segment.p_type == PT_NOTE
					  ? elf_getdata_rawchunk(core->elf, (int64_t)segment.p_offset,
								 segment.p_filesz, ELF_T_NHDR)
					  : NULL;

		for (size_t at = 0; notes && (at = gelf_getnote(notes, at, &note, &name, &value));)
			if (note.n_type == NT_PRSTATUS)
				return take_status(&core->registers, machine,
						   (const uint8_t *)notes->d_buf + value, note.n_descsz);
	}
	return false;
}

int core_file_open(const char *path, struct core_file **core, struct error *error)
{
	CLEANUP(core_file_freep) struct core_file *made = calloc(1, sizeof(*made));
	struct stat status;
	GElf_Ehdr header;

	if (!made)
		return -ENOMEM;
	made->fd = local_file_open(AT_FDCWD, path, &status, error);
	if (made->fd < 0)
		return made->fd == -ENOENT ? error_set(error, -ENOENT, "%s: %m", path)
					   : error_wrap(error, made->fd, "%s", path);
	elf_version(EV_CURRENT);
	made->elf = elf_begin(made->fd, ELF_C_READ_MMAP, NULL);
	if (!gelf_getehdr(made->elf, &header) || header.e_type != ET_CORE ||
	    header.e_ident[EI_CLASS] != ELFCLASS64 ||
	    (header.e_machine != EM_X86_64 && header.e_machine != EM_AARCH64) ||
	    !find_status(made, header.e_machine))
		return error_set(
			error, -ENOEXEC,
			"%s is no core dump of a 64-bit process; if it is compressed, unpack it first", path);
	*core = TAKE_PTR(made);
	return 0;
}

/* What a segment has beyond its bytes in the file was not dumped, and need not be zero. */
size_t core_file_read(const struct core_file *core, uint64_t address, uint8_t *bytes, size_t size)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(core->elf, i, &segment); i++) {
		uint64_t offset = address - segment.p_vaddr;

		if (segment.p_type != PT_LOAD || offset >= segment.p_filesz)
			continue;

		ssize_t count = pread(core->fd, bytes, MIN(size, segment.p_filesz - offset),
				      (off_t)(segment.p_offset + offset));

		return count > 0 ? (size_t)count : 0;
	}
	return 0;
}
