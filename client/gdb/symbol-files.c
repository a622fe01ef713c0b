/* The files that gdb takes its names from: the debug files that match, or else the snapshot's own symbols. */
#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>

#include "client/commands/json.h"
#include "client/gdb/session.h"
#include "common/base/io.h"
#include "common/base/text.h"
#include "lib/symbols/debug-file.h"

enum { SECTION_TEXT = 1, SECTION_SYMBOLS, SECTION_NAMES, SECTION_FRAMES, SECTIONS, FILE_NAME_MAX = 96 };

static const char section_names[] = "\0.text\0.symtab\0.strtab\0.eh_frame";

static int add_symbols(const struct code_region *code, struct object *names, struct buffer *table,
		       struct buffer *text)
{
	size_t count = 0;
	const struct object_symbol *symbols = names ? object_symbols(names, &count) : NULL;
	const struct journal_map *map = code->region.mapping->map;
	int r = buffer_append(table, NULL, sizeof(Elf64_Sym))
			?: buffer_append(text, section_names, sizeof(section_names));

	for (const struct object_symbol *symbol = symbols; r >= 0 && count--; symbol++) {
		const char *name = object_symbol_name(names, symbol);
		const Elf64_Sym entry = {.st_name = (uint32_t)text->size,
					 .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
					 .st_shndx = SECTION_TEXT,
					 .st_value = symbol->offset + code->bias,
					 .st_size = symbol->size};
		char escaped[4 * LABEL_MAX];

		if (entry.st_value - map->start < map->size)
			r = buffer_append(table, &entry, sizeof(entry))
				    ?: buffer_append(text, escaped,
						     text_escape(escaped, sizeof(escaped), name) + 1);
	}
	return r;
}

/* What an ELF file without code holds, at the addresses that the code had. */
struct contents {
	uint64_t start, size;
	struct buffer symbols, names;
	const struct object_extent *frames; /* .eh_frame, or NULL */
	const uint8_t *frame_bytes;
	uint64_t frames_at;
};

static void contents_done(struct contents *contents)
{
	buffer_done(&contents->symbols);
	buffer_done(&contents->names);
}

static int write_elf(const struct gdb_session *session, const struct contents *contents, int fd)
{
	const struct buffer *symbols = &contents->symbols, *names = &contents->names;
	uint64_t frames_size = contents->frames ? contents->frames->size : 0;
	struct {
		Elf64_Ehdr header;
		Elf64_Shdr sections[SECTIONS];
	} head = {.header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
					 EV_CURRENT},
			     .e_type = ET_EXEC,
			     .e_machine = session->is_arm ? EM_AARCH64 : EM_X86_64,
			     .e_version = EV_CURRENT,
			     .e_shoff = sizeof(Elf64_Ehdr),
			     .e_ehsize = sizeof(Elf64_Ehdr),
			     .e_shentsize = sizeof(Elf64_Shdr),
			     .e_shnum = contents->frames ? SECTIONS : SECTION_FRAMES,
			     .e_shstrndx = SECTION_NAMES}};

	head.sections[SECTION_TEXT] = (Elf64_Shdr){1, SHT_NOBITS, SHF_ALLOC | SHF_EXECINSTR, contents->start,
						   .sh_size = contents->size};
	head.sections[SECTION_SYMBOLS] = (Elf64_Shdr){sizeof("\0.text"),
						      SHT_SYMTAB,
						      .sh_offset = sizeof(head),
						      .sh_size = symbols->size,
						      .sh_link = SECTION_NAMES,
						      .sh_info = 1,
						      .sh_entsize = sizeof(Elf64_Sym)};
	head.sections[SECTION_NAMES] =
		(Elf64_Shdr){sizeof("\0.text\0.symtab"), SHT_STRTAB,
			     .sh_offset = sizeof(head) + symbols->size, .sh_size = names->size};
	head.sections[SECTION_FRAMES] = (Elf64_Shdr){sizeof("\0.text\0.symtab\0.strtab"),
						     SHT_PROGBITS,
						     SHF_ALLOC,
						     contents->frames_at,
						     sizeof(head) + symbols->size + names->size,
						     .sh_size = frames_size};
	return write_all(fd, &head, sizeof(head)) ?: write_all(fd, symbols->data, symbols->size) ?: write_all(fd, names->data, names->size) ?: write_all(fd, contents->frame_bytes, frames_size);
}

/* gdb needs them for a core dump, and a separate debug file has none. */
static void find_frames(const struct code_region *code, struct contents *contents)
{
	size_t count;
	const struct object_extent *extents = object_extents(code->object, &count);

	for (size_t i = 0; i < count; i++)
		if (extents[i].kind == EXTENT_EH_FRAME &&
		    (contents->frame_bytes = object_extent_bytes(code->object, &extents[i]))) {
			contents->frames = &extents[i];
			contents->frames_at =
				extents[i].address + extents->offset + code->bias - extents->address;
		}
}

/* Without names if `names` is NULL. */
static int write_file(const struct gdb_session *session, const struct code_region *code, struct object *names,
		      int folder, const char *name)
{
	const struct journal_map *map = code->region.mapping->map;
	CLEANUP(contents_done)
	struct contents contents = {.start = names ? map->start : 0, .size = names ? map->size : 0};
	CLEANUP(closep) int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0)
		return negative_errno();
	if (session->core)
		find_frames(code, &contents);
	return add_symbols(code, names, &contents.symbols, &contents.names)
		       ?: write_elf(session, &contents, fd);
}

/* The name goes into a command, so it keeps only harmless characters. */
static void name_file(const struct code_region *code, size_t number, char out[static FILE_NAME_MAX])
{
	snprintf(out, FILE_NAME_MAX, "%zu-%s", number, basename(code->region.mapping->map->name));
	for (char *at = out; *at; at++)
		if (!isalnum((unsigned char)*at) && !strchr(".-", *at))
			*at = '_';
}

static json_t *place_sections(const struct debug_file *file, const struct code_region *code, json_t *command)
{
	const struct elf_reader *reader = &file->reader;
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; command && (section = elf_nextscn(reader->elf, section));) {
		uint64_t start = debug_file_section_start(file, elf_ndxscn(section)), offset;
		const char *name = gelf_getshdr(section, &header) ? elf_section_name(reader, &header) : "";

		if (!start || !debug_file_offset(file, start, &offset) || !*name ||
		    name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789._")])
			continue;

		json_auto_t *shorter = command;

		command = json_sprintf("%s -s %s %#" PRIx64, json_string_value(shorter), name,
				       offset + code->bias);
	}
	return command;
}

static json_t *load_debug_file(const struct debug_file *file, const struct code_region *code,
			       const char *path, const char *name)
{
	const GElf_Phdr *first = file->reader.code;

	if (file->is_module)
		return place_sections(file, code, json_sprintf("add-symbol-file %s/%s", path, name));
	return json_sprintf("add-symbol-file %s/%s -o %#" PRIx64, path, name,
			    first->p_offset + code->bias - first->p_vaddr);
}

static json_t *add_commands(json_t *commands, struct gdb_session *session, size_t number, int folder,
			    const char *path)
{
	const struct code_region *code = &session->tape.codes[number].region;
	struct reader *reader = session->reading->reader;
	const struct debug_file *file = debug_info_file(reader->debug, code, &reader->recording->shortage);
	struct object *names = file ? NULL : debug_info_symbols(reader->debug, code, &reader->recording->shortage) ?: code->object;
	char name[FILE_NAME_MAX];

	name_file(code, 2 * number, name);
	if (file)
		commands = array_with(commands, symlinkat(file->path, folder, name) < 0
							? NULL
							: load_debug_file(file, code, path, name));
	if (file && !session->core)
		return commands;
	name_file(code, 2 * number + 1, name);
	return array_with(commands, write_file(session, code, names, folder, name) < 0
					    ? NULL
					    : json_sprintf("add-symbol-file %s/%s", path, name));
}

static bool overlap(const struct tape_code *a, const struct tape_code *b)
{
	const struct journal_map *x = a->region.region.mapping->map, *y = b->region.region.mapping->map;

	return a != b && (x->start - y->start < y->size || y->start - x->start < x->size);
}

static bool is_program(const struct tape_code *code)
{
	enum map_kind kind = code->region.region.mapping->map->kind;

	return kind == MAP_KIND_FILE || kind == MAP_KIND_MODULE;
}

/* gdb knows one name for an address. Generated code that shares one goes without, and a program ends the
 * past. */
static bool keeps_its_names(struct gdb_session *session, const struct tape_code *code)
{
	struct tape *tape = &session->tape;

	for (const struct tape_code *other = tape->codes; other < tape->codes + tape->code_count; other++) {
		if (!overlap(code, other) || (is_program(code) && other->time < code->time))
			continue;
		if (is_program(code) || is_program(other)) {
			cli_warn("the history starts where %s takes the place of %s",
				 other->region.region.mapping->map->name,
				 code->region.region.mapping->map->name);
			tape_cut_before(tape, MAX(code->time, other->time));
		}
		return false;
	}
	return true;
}

json_t *gdb_symbol_files(struct gdb_session *session, int folder, const char *path)
{
	json_t *commands = json_array();

	for (size_t i = 0; i < session->tape.code_count; i++)
		if (keeps_its_names(session, &session->tape.codes[i]))
			commands = add_commands(commands, session, i, folder, path);
	return commands;
}
