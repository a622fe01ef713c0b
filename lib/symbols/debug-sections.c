#include "lib/symbols/debug-sections.h"

#include <zstd.h>

#ifndef ELFCOMPRESS_ZSTD
#define ELFCOMPRESS_ZSTD 2
#endif

#define UNPACKED_MAX (4 * GIB)

/* As libelf demands of zlib. */
enum { PACKING_RATIO_MAX = 1032 };

/* What follows "debug_", or NULL. */
static const char *debug_name(const struct elf_reader *reader, const GElf_Shdr *header)
{
	const char *name = elf_section_name(reader, header);

	return startswith(name, ".debug_") ?: startswith(name, ".zdebug_");
}

/* libdw unpacks all that it knows at once, and locations are as large as the rest together. */
static bool is_needed(const char *name)
{
	static const char *const needed[] = {"info", "types",       "abbrev", "line",   "line_str",
					     "str",  "str_offsets", "addr",   "ranges", "rnglists"};

	for (size_t i = 0; i < ARRAY_SIZE(needed); i++)
		if (streq(name, needed[i]))
			return true;
	return false;
}

static int unpack_zstd(struct debug_file *file, Elf_Scn *section, GElf_Shdr *header, uint64_t size)
{
	size_t skipped = gelf_fsize(file->reader.elf, ELF_T_CHDR, 1, EV_CURRENT);
	Elf_Data *views[] = {elf_getdata(section, NULL), elf_rawdata(section, NULL)};

	if (!views[0] || !views[1] || views[1]->d_size < skipped || size > UNPACKED_MAX ||
	    size / PACKING_RATIO_MAX > views[1]->d_size)
		return -EBADMSG;

	uint8_t *bytes = debug_file_allocate(file, size);

	if (!bytes)
		return -ENOMEM;
	if (ZSTD_decompress(bytes, size, (uint8_t *)views[1]->d_buf + skipped, views[1]->d_size - skipped) !=
	    size)
		return -EBADMSG;
	/* Which of the two libdw asks for depends on its version. */
	for (size_t i = 0; i < ARRAY_SIZE(views); i++) {
		views[i]->d_buf = bytes;
		views[i]->d_size = size;
		views[i]->d_type = ELF_T_BYTE;
	}
	header->sh_flags &= ~(uint64_t)SHF_COMPRESSED;
	return gelf_update_shdr(section, header) ? 0 : -EBADMSG;
}

/* libelf knows zstd only from 0.189 on, and only if it was built so. */
static int unpack(struct debug_file *file, Elf_Scn *section, GElf_Shdr *header)
{
	GElf_Chdr packing;

	if (!(header->sh_flags & SHF_COMPRESSED))
		return 0;
	if (!gelf_getchdr(section, &packing))
		return -EBADMSG;
	if (packing.ch_type == ELFCOMPRESS_ZSTD)
		return unpack_zstd(file, section, header, packing.ch_size);
	return elf_compress(section, 0, 0) < 0 ? -EBADMSG : 0;
}

/* Of the field that it sets to an address or an offset. Other kinds are only for variables. */
static size_t relocated_size(uint16_t machine, uint32_t type)
{
	if (machine == EM_X86_64)
		return type == R_X86_64_64 ? 8 : type == R_X86_64_32 ? 4 : 0;
	if (machine == EM_AARCH64)
		return type == R_AARCH64_ABS64 ? 8 : type == R_AARCH64_ABS32 ? 4 : 0;
	return 0;
}

static int relocate(const struct debug_file *file, Elf_Scn *section, const GElf_Shdr *header)
{
	const struct elf_reader *reader = &file->reader;
	struct elf_symbols symbols = elf_symbols_of_type(reader, SHT_SYMTAB);
	Elf_Scn *target = elf_getscn(reader->elf, header->sh_info);
	GElf_Shdr target_header;
	GElf_Sym symbol;
	GElf_Rela entry;

	if (!gelf_getshdr(target, &target_header) || target_header.sh_type == SHT_NOBITS ||
	    !debug_name(reader, &target_header))
		return 0;

	Elf_Data *entries = elf_getdata(section, NULL), *data = elf_getdata(target, NULL);

	if (!entries || !data || !data->d_buf)
		return -EBADMSG;
	for (int i = 0; gelf_getrela(entries, i, &entry); i++) {
		size_t size = relocated_size(reader->info.machine, GELF_R_TYPE(entry.r_info));

		if (!elf_symbol_at(&symbols, GELF_R_SYM(entry.r_info), &symbol) ||
		    !range_fits(entry.r_offset, size, data->d_size))
			return -EBADMSG;

		uint64_t value =
			symbol.st_value + entry.r_addend + debug_file_section_start(file, symbol.st_shndx);

		memcpy((uint8_t *)data->d_buf + entry.r_offset, &value, size);
	}
	return 0;
}

int debug_sections_prepare(struct debug_file *file)
{
	const struct elf_reader *reader = &file->reader;
	GElf_Shdr header;
	int r = 0;

	for (Elf_Scn *section = NULL; r >= 0 && (section = elf_nextscn(reader->elf, section));) {
		if (!gelf_getshdr(section, &header))
			return -EBADMSG;

		const char *name = debug_name(reader, &header);

		if (name ? !is_needed(name) : streq(elf_section_name(reader, &header), ".gnu_debugaltlink")) {
			header.sh_type = SHT_NOBITS;
			r = gelf_update_shdr(section, &header) ? 0 : -EBADMSG;
		} else if (name && header.sh_type != SHT_NOBITS) {
			r = unpack(file, section, &header);
		}
	}
	for (Elf_Scn *section = NULL;
	     r >= 0 && file->is_module && (section = elf_nextscn(reader->elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_RELA)
			r = relocate(file, section, &header);
	return r;
}

Elf_Data *debug_section(const struct debug_file *file, const char *name)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->reader.elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS &&
		    streq(debug_name(&file->reader, &header) ?: "", name))
			return elf_getdata(section, NULL);
	return NULL;
}
