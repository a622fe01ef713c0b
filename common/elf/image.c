#include "common/elf/image.h"

#include <dwarf.h>

#include "common/elf/reader.h"

/* No loader takes more program headers than this. */
enum { SEGMENTS_MAX = 65535, NOTES_SIZE_MAX = 65536, NOTE_SEGMENTS_MAX = 16 };

static int add_extent(struct elf_reader *reader, enum extent_kind kind, uint64_t offset, uint64_t address,
		      const void *bytes, uint64_t size)
{
	reader->extent_bytes = saturating_add(reader->extent_bytes, size);
	if (reader->extent_bytes > reader->limit)
		return -EFBIG;
	return object_add_extent(reader->builder, kind, offset, address, bytes, size);
}

static int add_file_range(struct elf_reader *reader, enum extent_kind kind, uint64_t offset, uint64_t address,
			  uint64_t size)
{
	return add_extent(reader, kind, offset, address, reader->file + offset, size);
}

/* Finds the next segment of this type that starts inside the file, and clips it to the file. */
static bool next_segment(const struct elf_reader *reader, uint32_t type, size_t *index, GElf_Phdr *segment)
{
	while (*index < reader->segment_count && gelf_getphdr(reader->elf, (int)(*index)++, segment)) {
		if (segment->p_type == type && segment->p_filesz && segment->p_offset < reader->size) {
			segment->p_filesz = MIN(segment->p_filesz, reader->size - segment->p_offset);
			return true;
		}
	}
	return false;
}

static int compare_segments(const void *a, const void *b)
{
	const GElf_Phdr *x = a, *y = b;

	return x->p_offset != y->p_offset ? COMPARE(x->p_offset, y->p_offset)
					  : COMPARE(x->p_vaddr, y->p_vaddr);
}

static bool find_code(struct elf_reader *reader)
{
	GElf_Phdr segment;

	if (elf_getphdrnum(reader->elf, &reader->segment_count) < 0 || reader->segment_count > SEGMENTS_MAX)
		return false;
	for (size_t i = 0; next_segment(reader, PT_LOAD, &i, &segment);) {
		if (!(segment.p_flags & PF_X))
			continue;
		if (reader->code_count == CODE_SEGMENTS_MAX)
			return false;
		reader->code[reader->code_count++] = segment;
	}
	qsort(reader->code, reader->code_count, sizeof(segment), compare_segments);
	return reader->code_count > 0;
}

static bool take_build_id(struct elf_reader *reader, uint64_t offset, uint64_t size, uint64_t alignment)
{
	Elf_Data *notes = elf_getdata_rawchunk(reader->elf, (int64_t)offset, MIN(size, NOTES_SIZE_MAX),
					       alignment == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
	size_t name, value;
	GElf_Nhdr note;

	for (size_t at = 0; notes && (at = gelf_getnote(notes, at, &note, &name, &value));) {
		const char *bytes = notes->d_buf;

		if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof(ELF_NOTE_GNU) &&
		    memcmp(bytes + name, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) == 0 &&
		    note.n_descsz <= BUILD_ID_MAX) {
			memcpy(reader->info.build_id, bytes + value, note.n_descsz);
			reader->info.build_id_size = note.n_descsz;
			return true;
		}
	}
	return false;
}

static void find_build_id(struct elf_reader *reader)
{
	GElf_Phdr segment;
	GElf_Shdr section;

	for (size_t i = 0, seen = 0; seen < NOTE_SEGMENTS_MAX && next_segment(reader, PT_NOTE, &i, &segment);
	     seen++)
		if (take_build_id(reader, segment.p_offset, segment.p_filesz, segment.p_align))
			return;
	if (elf_section(reader, ".note.gnu.build-id", &section))
		take_build_id(reader, section.sh_offset, section.sh_size, section.sh_addralign);
}

/* Returns whether the headers say where the code is. */
static bool read_headers(struct elf_reader *reader, void *file)
{
	GElf_Ehdr header;
	size_t names;

	elf_version(EV_CURRENT);
	if (reader->size < SELFMAG || memcmp(file, ELFMAG, SELFMAG) != 0 ||
	    !(reader->elf = elf_memory(file, reader->size)) || !gelf_getehdr(reader->elf, &header))
		return false;
	reader->info.machine = header.e_machine;
	reader->info.word_size = header.e_ident[EI_CLASS] == ELFCLASS32 ? 4 : 8;
	if (!find_code(reader))
		return false;
	if (elf_getshdrstrndx(reader->elf, &names) == 0)
		reader->section_names = elf_strings_in(reader, names);
	find_build_id(reader);
	return true;
}

/* Whole pages, since all of a page can run. One that two segments share is split where the second starts. */
static int add_code(struct elf_reader *reader)
{
	uint64_t page = sysconf(_SC_PAGESIZE), covered = 0;
	int r = 0;

	for (size_t i = 0; r == 0 && i < reader->code_count; i++) {
		const GElf_Phdr *segment = &reader->code[i];
		uint64_t start = MAX(covered, segment->p_offset & ~(page - 1));
		uint64_t used_end = segment->p_offset + segment->p_filesz;
		uint64_t end = MIN(align_up(used_end, page), reader->size);

		if (i + 1 < reader->code_count && segment[1].p_offset >= used_end)
			end = MIN(end, segment[1].p_offset);
		if (start < end)
			r = add_file_range(reader, EXTENT_CODE, start,
					   segment->p_vaddr - segment->p_offset + start, end - start);
		covered = MAX(covered, end);
	}
	return r;
}

/* Only its section header states the size of .eh_frame, but its records have lengths and an end mark. */
static uint64_t measure_eh_frame(const uint8_t *bytes, uint64_t available)
{
	uint64_t size = 0;
	uint32_t length = 1;

	while (length && range_fits(size, sizeof(length), available)) {
		memcpy(&length, bytes + size, sizeof(length));
		if (!range_fits(size + sizeof(length), length, available))
			break;
		size += sizeof(length) + length;
	}
	return size;
}

static int add_eh_frame_by_header(struct elf_reader *reader, const GElf_Phdr *place)
{
	struct {
		uint8_t version, pointer_encoding, count_encoding, table_encoding;
		int32_t pointer;
	} header;
	GElf_Phdr segment;
	uint64_t address;

	if (place->p_filesz < sizeof(header))
		return 0;
	memcpy(&header, reader->file + place->p_offset, sizeof(header));
	if (header.version != 1 || header.pointer_encoding != (DW_EH_PE_pcrel | DW_EH_PE_sdata4))
		return 0;
	address = place->p_vaddr + offsetof(__typeof__(header), pointer) + header.pointer;
	for (size_t i = 0; next_segment(reader, PT_LOAD, &i, &segment);) {
		uint64_t inside = address - segment.p_vaddr, offset = segment.p_offset + inside;

		if (inside < segment.p_filesz)
			return add_file_range(
				reader, EXTENT_EH_FRAME, offset, address,
				measure_eh_frame(reader->file + offset, segment.p_filesz - inside));
	}
	return 0;
}

static int add_eh_frame(struct elf_reader *reader)
{
	size_t index = 0;
	GElf_Phdr segment;
	GElf_Shdr section;
	bool has_segment = next_segment(reader, PT_GNU_EH_FRAME, &index, &segment);
	int r = 0;

	if (has_segment)
		r = add_file_range(reader, EXTENT_EH_FRAME_HDR, segment.p_offset, segment.p_vaddr,
				   segment.p_filesz);
	else if (elf_section(reader, ".eh_frame_hdr", &section))
		r = add_file_range(reader, EXTENT_EH_FRAME_HDR, section.sh_offset, section.sh_addr,
				   section.sh_size);
	if (r < 0)
		return r;
	if (elf_section(reader, ".eh_frame", &section))
		return add_file_range(reader, EXTENT_EH_FRAME, section.sh_offset, section.sh_addr,
				      section.sh_size);
	return has_segment ? add_eh_frame_by_header(reader, &segment) : 0;
}

static int add_debug_frame(struct elf_reader *reader)
{
	GElf_Shdr header;
	GElf_Chdr compression;
	Elf_Scn *section = elf_section(reader, ".debug_frame", &header);
	Elf_Data *data;

	if (!section)
		return 0;
	/* A size past the limit is most likely damage, and must not cost the code. */
	if (header.sh_flags & SHF_COMPRESSED &&
	    (!gelf_getchdr(section, &compression) ||
	     compression.ch_size > reader->limit - reader->extent_bytes || elf_compress(section, 0, 0) < 0))
		return 0;
	if (!(data = elf_getdata(section, NULL)) || !data->d_buf)
		return 0;
	return add_extent(reader, EXTENT_DEBUG_FRAME, header.sh_offset, 0, data->d_buf, data->d_size);
}

static int add_contents(struct elf_reader *reader)
{
	int r;

	if ((r = add_code(reader)) < 0 || (r = add_eh_frame(reader)) < 0 ||
	    (r = elf_add_symbols(reader)) < 0 || (r = elf_add_plt_names(reader)) < 0)
		return r;
	/* Last: inflating rewrites the section's header in the file. */
	return add_debug_frame(reader);
}

static void elf_reader_done(struct elf_reader *reader)
{
	object_builder_free(reader->builder);
	elf_end(reader->elf);
}

int elf_image_build(void *file, size_t size, uint64_t limit, struct buffer *image)
{
	CLEANUP(elf_reader_done) struct elf_reader reader = {.file = file, .size = size, .limit = limit};
	CLEANUP(buffer_done) struct buffer built = {0};
	bool usable = read_headers(&reader, file);
	int r = object_builder_new(&reader.info, &reader.builder);

	if (r < 0)
		return r;
	r = usable ? add_contents(&reader) : add_extent(&reader, EXTENT_CODE, 0, 0, file, size);
	if (r < 0 || (r = object_builder_finish(reader.builder, &built)) < 0)
		return r;
	if (built.size > limit)
		return -EFBIG;
	*image = built;
	built = (struct buffer){0};
	return 0;
}
